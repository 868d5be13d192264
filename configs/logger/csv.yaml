# metrics.csv is always written, so this adds nothing and needs no account.
{}
