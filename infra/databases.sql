-- Each library keeps its migrations in a table of the same name, so they can't share a database.
CREATE DATABASE mlflow;
CREATE DATABASE optuna;
CREATE DATABASE prefect;
CREATE DATABASE decisions;
