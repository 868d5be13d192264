# @package _global_
# CauKer against UEA and forecasting data. Give real.forecasting=FOLDER_OF_CSVS.
defaults:
  - paper_mantis
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: cauker_100k,uea_100k,forecasting_100k
