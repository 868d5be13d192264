# The run ends at the first limit that it reaches, and the schedule follows that.
max_epochs: null
max_steps: null
max_time: null       # of training, such as 90s, 20m or 2.5h
default_epochs: 100  # if no limit is set

accelerator: auto  # cuda if there is one, else cpu
devices: 1         # per node
num_nodes: 1
accumulate_grad_batches: 1
precision: auto    # bfloat16 where the hardware has it, else float32
compile: auto      # on CUDA with Triton, for runs long enough to gain
