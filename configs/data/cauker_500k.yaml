_target_: cauker.data.corpus.GeneratedCorpus
generator: ${generator}
size: 500_000
seed: ${seed}
