# Over the plugin's own settings. Cells start all at once. Each waits for free GPUs, if it uses any,
# and starts its own ranks.
timeout_min: 525_600  # this launcher cannot do without a limit
