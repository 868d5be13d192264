# Over the plugin's own settings: one task for each of the trainer's devices.
name: cauker
nodes: ${trainer.num_nodes}
tasks_per_node: ${trainer.devices}
gpus_per_node: ${gpu_count:${trainer.accelerator},${trainer.devices}}
cpus_per_task: 4
timeout_min: 240
max_num_timeout: 100  # a job that runs out of time is requeued, and resumes
