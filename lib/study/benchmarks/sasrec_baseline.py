"""Time RecTools' SASRec. This is a script for its environment on Python 3.11, so it must not import recbook."""

import json
import sys
import time
from typing import Any


def print_learning_curve(
    directory: str, params: dict[str, Any], thread_count: int, target_hit_rate: float, max_seconds: float
) -> None:
    """Print, as JSON, the training seconds and the test HR@10 after each epoch.

    Training stops after the first epoch that reaches `target_hit_rate` or `max_seconds`. Evaluation is not timed.
    """
    import pandas as pd
    import torch
    from pytorch_lightning import Trainer, seed_everything
    from pytorch_lightning.callbacks import LambdaCallback
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    def read_interactions(name: str) -> pd.DataFrame:
        frame = pd.read_csv(f"{directory}/{name}.csv", header=0, names=["user_id", "item_id", "position"])
        return frame.assign(weight=1.0, datetime=pd.to_datetime(frame.pop("position"), unit="s"))

    torch.set_num_threads(thread_count)
    seed_everything(0, verbose=False)
    train, fold_in = (Dataset.construct(read_interactions(name)) for name in ("train", "fold_in"))
    test = read_interactions("test")
    curve: list[dict[str, float]] = []
    start_time = 0.0

    def evaluate_epoch(trainer: Trainer, module: torch.nn.Module) -> None:
        nonlocal start_time
        seconds = time.perf_counter() - start_time
        model.is_fitted = True
        lists = model.recommend(test["user_id"], fold_in, k=10, filter_viewed=True, on_unsupported_targets="ignore")
        hit_rate = len(lists.merge(test, on=["user_id", "item_id"])) / len(test)
        curve.append({"epoch": len(curve) + 1, "seconds": seconds, "HR@10": hit_rate})
        trainer.should_stop = hit_rate >= target_hit_rate or seconds >= max_seconds
        module.train()  # `recommend` turns dropout off.
        start_time = time.perf_counter() - seconds

    def create_trainer() -> Trainer:
        options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        callbacks = [LambdaCallback(on_train_epoch_end=evaluate_epoch)]
        return Trainer(accelerator="cpu", max_epochs=-1, callbacks=callbacks, enable_model_summary=False, **options)

    model = SASRecModel(get_trainer_func=create_trainer, recommend_torch_device="cpu", **params)
    start_time = time.perf_counter()
    model.fit(train)
    print(json.dumps(curve))


if __name__ == "__main__":
    print_learning_curve(*json.loads(sys.argv[1]))
