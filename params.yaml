# The workspace's settings. Durations are a number and a unit: 90s, 10m, 1h, 7d, 2w.
format: 1
seed: 0

data:
  label: is_fraud
  id: transaction_id
  time: time
  time_unit: s  # of a time column that holds numbers: ns, us, ms, s, h or d
  date_order: null  # day_first or month_first, for dates like 01/02/2025
  decimal: null  # point or comma, for numbers like 1,234
  amount: amount
  entities: [card_id, merchant_id]  # each gets history features; the first is the card
  label_time: label_time  # when each label became known
  label_delay: 7d  # how long labels usually take; younger rows are not trained on
  unlabelled: unknown  # an older row without a label: unknown, or legitimate if only frauds get one
  decision: null  # a column of approve, review or decline: what was done with each payment
  weight: null  # how many real transactions a row stands for
  now: null  # a time in quotes, as DVC needs, such as "2025-04-10"; default: the newest transaction's
  ignore: []  # never features
  keep: []  # features, even if they look like ids or leaks
  categories: []  # numbers that are codes, not quantities
  derive: {}  # columns from SQL expressions, such as {bin: "left(card_id, 6)"}
  join: {}  # side tables, as `init --join` describes them
  names: {}  # what reasons call columns, such as {card_id: card}
  fraud_values: []  # labels beside the usual 1, yes and true
  legit_values: []
  unknown_values: []
  currency: null  # the sign that amounts come with; any other is refused
  single_quotes: true  # 'abc' is read as abc
  encoding: null  # of text files that aren't Unicode, such as cp1251
  header_row: null  # counted from 1
  sheet: null  # of workbooks

features:
  windows: [10m, 1h, 1d, 7d, 30d, 90d]
  label_history: true  # fraud rates, runs and recency, from the labels known by then
  discover: true  # look for hidden entities and further features, and keep those that pay
  sequence: 5  # how many of the card's transactions a recurrent network reads
  extra: []  # such as {by: [card_id, category], value: amount, windows: [1d, 7d]}

split:
  test_share: 0.2
  folds: 4
  max_rows: 400000  # past this, training takes a weighted sample

search:
  trials: null  # default: each pipeline's own number
  fold_rows: 30000  # the most rows that one trial fits, or checks, in one fold

pipelines: [gbdt, tp_ert, tabm, ann, rnn, lstm]

policy:  # costs are in the amount's currency, as numbers or SQL expressions; a change retrains nothing
  review_cost: 5.0
  false_decline_cost: 50.0
  fraud_cost: 15.0  # what a fraud costs beyond its amount, such as a chargeback's fee
  default_amount: 100.0  # the loss from a fraud whose amount is unknown
  alert_budget: null  # the most reviews in a day
  decline_limit: null  # the largest share of good payments to decline, such as 0.005
  exploration: 0.1  # the share of would-be declines that is reviewed instead, to get their labels

report:
  segment: null  # a column to break error rates down by; default: bands of the amount

monitor:
  min_frauds: 30  # mature frauds that it takes to judge a detector
  floors: {}  # below one, the verdict is `degraded`; such as {recall: 0.6, accuracy: 0.99}
  webhook: null  # a URL that gets each change of verdict

retrain:
  cooldown: 7d  # between retrainings that the monitor triggers
  promotion: automatic  # or manual: a better challenger waits for `fraudops promote`

retention: null  # how long the ledger keeps payments, such as 730d; default: for ever

schedule:  # cron expressions in UTC, or null; `fraudops up` reads them as it starts
  monitor: "0 * * * *"  # ingest the inbox, monitor, and retrain if that is due
  reoptimise: "30 2 1 * *"
  inbox: data/inbox

databases: []  # what the scheduled flow ingests, such as {url: "postgresql://user@host/db", query: "SELECT * FROM payments"}

spark:
  master: null  # such as spark://host:7077 or local[4]; `--spark` overrides it
  partition_rows: 500000  # what one task holds
  trials_at_once: null  # default: one for every two cores; 1 gives one machine's search
  config: {}  # Spark's own, such as {spark.driver.memory: 2g}

stream:  # where `fraudops stream` gets its transactions
  format: files  # or a source of Spark's, such as kafka
  options: {path: data/arriving}
  every: 10s

team:  # shared servers; passwords go in the environment, never here
  enabled: true  # false: work without them for now
  name: fraudops  # there, of the model, the experiment, the deployments and the studies
  mlflow: null  # a tracking server, such as http://127.0.0.1:5000
  mlflow_database: null  # `fraudops up` starts that server on postgresql://user@host/mlflow
  prefect: null  # a Prefect server, such as http://127.0.0.1:4200
  prefect_database: null  # `fraudops up` starts its own on postgresql://user@host/prefect
  optuna_database: null  # such as postgresql://user@host/optuna
  decisions_database: null  # for several scorers, such as postgresql://user@host/decisions
