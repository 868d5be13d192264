_target_: cauker.data.corpus.GeneratedCorpus
generator: ${generator}
size: 100_000
seed: ${seed}
