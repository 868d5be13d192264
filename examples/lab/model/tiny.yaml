_target_: mine.Tiny
width: 32
