"""An in-process transformers model, with decoding constrained to each prompt's schema by outlines."""

import json
import threading
from collections.abc import Sequence
from itertools import batched
from typing import Any, override

from recbook.agent.llm.prompts import Prompt
from recbook.agent.models import DEFAULT_LOCAL_MODEL, Model, ModelFailure, Response, redact_urls
from recbook.errors import InputError, import_extra

BATCH_SIZE = 20


class LocalModel(Model):
    """Greedy decoding in bfloat16. It generates ids and tags but no reasons, which would take minutes on a CPU."""

    prompt_candidate_count = 10
    writes_reasons = False
    schemas_enforced = True

    def __init__(self, name: str = DEFAULT_LOCAL_MODEL) -> None:
        self._torch, transformers = import_extra("torch", "local"), import_extra("transformers", "local")
        outlines = import_extra("outlines", "local")
        self.name, self._lock = name, threading.Lock()
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            self._network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=self._torch.bfloat16)
        except (OSError, ValueError) as error:
            raise InputError(redact_urls(f"Can't load the model {name!r}: {error}")) from None
        outlines_model = outlines.from_transformers(self._network, self._tokenizer)
        self._backend = import_extra("outlines.backends", "local").OutlinesCoreBackend(outlines_model)

    @override
    def ask(self, prompt: Prompt) -> str:
        return self._generate_batch([prompt])[0]

    @override
    def ask_many(self, prompts: Sequence[Prompt]) -> list[Response]:
        responses: list[Response] = []
        for batch in batched(prompts, BATCH_SIZE, strict=False):
            try:
                responses += self._generate_batch(batch)
            except ModelFailure as failure:
                responses += [failure] * len(batch)
        return responses

    def _generate_batch(self, prompts: Sequence[Prompt]) -> list[str]:
        """Generate one batch. outlines applies one schema to a batch, so each row gets its own logits processor."""
        with self._lock, self._torch.inference_mode(), self._torch.compiler.set_stance("force_eager"):
            processors = [
                prompt.schema and self._backend.get_json_schema_logits_processor(json.dumps(prompt.schema), "")
                for prompt in prompts
            ]

            def apply_schemas(tokens: Any, logits: Any) -> Any:
                for row, processor in enumerate(processors):
                    if processor:
                        logits[row : row + 1] = processor(tokens[row : row + 1], logits[row : row + 1])
                return logits

            inputs = self._tokenizer.apply_chat_template(
                [prompt.messages for prompt in prompts], add_generation_prompt=True, padding=True, return_tensors="pt"
            )
            prompt_length = inputs["input_ids"].shape[1]
            max_tokens = max(prompt.max_tokens for prompt in prompts)
            if prompt_length + max_tokens > getattr(
                self._network.config, "max_position_embeddings", prompt_length + max_tokens
            ):
                raise ModelFailure("the prompt is too long for the model")
            tokens = self._network.generate(
                **inputs, logits_processor=[apply_schemas], max_new_tokens=max_tokens, do_sample=False
            )
            completions = [
                row[prompt_length : prompt_length + prompt.max_tokens]
                for row, prompt in zip(tokens, prompts, strict=True)
            ]
            return self._tokenizer.batch_decode(completions, skip_special_tokens=True)
