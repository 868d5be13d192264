_target_: mine.ArrowOfTime
label_smoothing: 0.1
