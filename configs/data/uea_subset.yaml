# A random share of the UEA archive, each channel a series.
_target_: cauker.data.archive_corpus.ArchiveCorpus
root: ${oc.select:real.uea,null}  # a folder or zip of labelled datasets; default: download UEA once
datasets: ${oc.select:real.uea_datasets,null}  # keep only those named
fraction: 0.1
size: null             # or keep exactly this many series of that share
splits: [train, test]  # as in the paper, which scores on UCR; use [train] to score on these datasets
length: ${generator.length}
seed: ${seed}
# For tables whose header does not say enough, as in evaluation.
label: null
ignore: null
id: null
time: null
header: null
