"""The deployments that `fraudops up` serves."""

from train import train

if __name__ == "__main__":
    from prefect import serve

    # One at a time, because a workspace has one writer.
    serve(train.to_deployment(name="fraudops"), limit=1)
