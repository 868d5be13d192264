_target_: cauker.data.corpus.GeneratedCorpus
generator: ${generator}
size: 1_000_000
seed: ${seed}
