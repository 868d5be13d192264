_target_: cauker.data.corpus.GeneratedCorpus
generator: ${generator}
size: 5_000_000
seed: ${seed}
