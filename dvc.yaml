# The one list of stages. `dvc repro`, `fraudops run` and the Prefect flow all read it.
vars:
  # The second place on the PATH serves a DVC whose environment isn't activated.
  - stage: PATH="$PATH:.fraudops/bin" fraudops stage

stages:
  plan:  # checks the settings, and fingerprints the installed code behind each stage
    cmd: ${stage} plan
    always_changed: true
    outs:
      - data/plan: {persist: true}

  validate:
    cmd: ${stage} validate
    deps: [data/plan/validate.json, data/ledger, expectations.yaml]
    params: [data]
    outs: [data/snapshot, data/validation.json]

  preprocess:
    cmd: ${stage} preprocess
    deps: [data/plan/preprocess.json, data/snapshot]
    params: [seed, data, features, split]
    outs: [data/preprocess]

  resample:
    foreach: ${pipelines}
    do:
      cmd: ${stage} resample ${item}
      deps: ["data/plan/resample@${item}.json", "pipelines/${item}.yaml", data/preprocess]
      params: [seed, search.fold_rows]
      outs: ["data/resample/${item}"]

  train:
    foreach: ${pipelines}
    do:
      cmd: ${stage} train ${item}
      deps:
        - data/plan/train@${item}.json
        - pipelines/${item}.yaml
        - data/preprocess
        - data/resample/${item}
      params: [seed, search]
      outs: ["data/train/${item}"]

  evaluate:
    cmd: ${stage} evaluate
    deps: [data/plan/evaluate.json, data/validation.json, data/snapshot, data/preprocess, data/train]
    params: [seed, pipelines, policy, report]
    outs: [data/evaluate]
    metrics: [data/metrics.json]

  register:  # an experiment is only kept; running it again changes nothing
    cmd: ${stage} register
    always_changed: true
    deps: [data/evaluate]
