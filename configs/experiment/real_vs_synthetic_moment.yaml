# @package _global_
# CauKer against UEA and forecasting data. Give real.forecasting=FOLDER_OF_CSVS.
defaults:
  - paper_moment
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: cauker_100k,cauker_10m,uea_100k,forecasting_100k
