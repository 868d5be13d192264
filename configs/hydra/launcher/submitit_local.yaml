# Over the plugin's own settings. Cells run all at once, and each starts its own ranks.
gpus_per_node: ${gpu_count:${trainer.accelerator},${trainer.devices}}
timeout_min: 525_600  # this launcher cannot do without a limit
