_target_: cauker.data.corpus.GeneratedCorpus
generator: ${generator}
size: null
seed: ${seed}
