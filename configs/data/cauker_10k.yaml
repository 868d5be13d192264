_target_: cauker.data.corpus.GeneratedCorpus
generator: ${generator}
size: 10_000
seed: ${seed}
