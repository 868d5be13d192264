_target_: cauker.data.corpus.GeneratedCorpus
generator: ${generator}
size: 50_000
seed: ${seed}
