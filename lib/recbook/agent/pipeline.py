"""The stages of one request, from its plan to its response: evidence, rank, reflect, diversify, guard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from recbook.agent.llm.prompts import Prompt, Ranking, build_ranking_prompt, parse_ranking
from recbook.agent.llm.rewriting import describe_rewrite
from recbook.agent.models import Model, ModelFailure, ModelTask
from recbook.agent.planning import find_plan_problems
from recbook.agent.reasons import build_items
from recbook.agent.reranking import find_diversity_errors, fuse_rankings, rerank_with_mmr
from recbook.agent.retrieval.candidates import CandidateRetriever
from recbook.agent.schemas import Evidence, Id, Item, Plan, Recommendations, Stage, Trace
from recbook.agent.search.evidence import assess_match, build_search_notes

MAX_RANKED_ITEMS = 20
MAX_REASON_COUNT = 5  # More reasons would take a laptop's model past the timeout.
MAX_PROMPT_SEED_ITEMS = 20
MAX_PROMPT_TITLE_LENGTH = 120
SCHEMA_NOTE = "The model's server does not enforce schemas. Its replies are checked here, and more of them will fail."


@dataclass
class Request:
    """The input of a `Pipeline`. `fusion_weight` is None if it was never tuned, and `rewrite` if none was requested."""

    plan: Plan
    message: str = ""
    liked: Sequence[Id] = ()
    disliked: Sequence[Id] = ()
    shown: Sequence[Id] = ()
    preference_summary: str = ""
    fusion_weight: float | None = None
    reflect: bool = False
    diversity: bool = False
    lambda_param: float = 0.5
    rewrite: Plan | ModelFailure | None = None


def _needs_ranking(request: Request) -> bool:
    """Return whether to send a ranking prompt, which takes a laptop's model many seconds."""
    plan = request.plan
    if plan.terms or plan.exclude_terms or plan.proposed_items or request.rewrite is not None:
        return False  # It would replace the order and the evidence of the text matches.
    if request.fusion_weight is not None:
        return request.fusion_weight > 0
    # An untuned model otherwise only writes tags and reasons, which a conversation does not wait for.
    return bool(plan.mood or plan.discovery or request.reflect or not request.message)


class Pipeline:
    """Operates on item indices. The model can only reorder `candidates`, all of which are eligible."""

    def __init__(self, retriever: CandidateRetriever, model: Model | None, request: Request) -> None:
        self.retriever, self.catalog, self.model, self.request = retriever, retriever.catalog, model, request
        plan = self.plan = request.rewrite if isinstance(request.rewrite, Plan) else request.plan
        profile = self.profile = retriever.build_profile(plan.user_id, [*request.liked, *plan.like], request.disliked)
        scores = retriever.score_items(profile)
        self.eligible_mask = retriever.compute_eligible_mask(plan, profile, request.shown) & (scores > float("-inf"))
        self.candidates: list[int] = retriever.retrieve_candidates(plan, profile, scores, self.eligible_mask).tolist()
        del self.candidates[max(4 * plan.k, model.prompt_candidate_count if model else 0) :]
        self.scores = dict(zip(self.candidates, scores[self.candidates].tolist(), strict=True))
        self.ranking = Ranking()
        self._uses_ranking_prompt = bool(model and self.candidates) and _needs_ranking(request)
        self._is_rewritten = plan != request.plan
        evidence = Evidence(
            source="engine" if len(profile.item_indices) else "popularity",
            ratings=len(profile.rated_indices),
            mean_rating=profile.mean_rating,
            favourite_genres=profile.favorite_genres,
            liked=list(request.liked),
            disliked=list(request.disliked),
            already_shown=list(request.shown),
            eligible=int(self.eligible_mask.sum()),
            candidates=self.catalog.get_ids(self.candidates),
            scores=list(self.scores.values()),
        )
        self.trace = Trace(
            plan=plan, engine=repr(retriever.engine), model=model.name if model else None, evidence=evidence
        )

    def run_stages(self) -> ModelTask[Recommendations]:
        plan, request, ranked = self.plan, self.request, self.candidates
        if request.rewrite is not None:
            self._record_rewrite(request.rewrite)
        self._record_stage("evidence", ranked)
        if self.model and self._uses_ranking_prompt:
            ranked = yield from self._rank_with_model(self.model)
        elif request.reflect:
            note = "Found nothing to repair."
            if errors := find_diversity_errors(self.catalog, plan, ranked[: plan.k]):
                ranked = rerank_with_mmr(self.catalog, ranked, plan.k, request.lambda_param)
                note = f"Found: {'; '.join(errors)}. With no model, MMR repaired it."
            self._record_stage("reflect", ranked, note)
        if self.model and self.model.schemas_enforced is False:
            self.trace.fallbacks.append(SCHEMA_NOTE)
        if request.diversity:
            ranked = rerank_with_mmr(self.catalog, ranked, plan.k, request.lambda_param)
            self._record_stage("diversify", ranked, f"MMR with lambda {request.lambda_param:g}.")
        # The guard keeps the first k distinct, eligible items, and fills the list from the candidates.
        ranked = [index for index in dict.fromkeys([*ranked, *self.candidates]) if self.eligible_mask[index]][: plan.k]
        self._record_stage("guard", ranked)
        scores = {index: self.scores[index] for index in ranked}
        items = build_items(self.retriever, self.profile, self.trace, scores, self.ranking)
        match, match_notes = assess_match(self.catalog, plan, items)
        notes = [*match_notes, *self._build_notes(items)]
        return Recommendations(
            user_id=plan.user_id,
            match=match,
            items=items,
            source=self._get_source(),
            plan=plan,
            notes=notes,
            trace=self.trace,
        )

    def build_prompt(self, prompt_candidates: Sequence[int], **extra_context: object) -> Prompt:
        """Build the prompt that ranks `prompt_candidates`. Recorded replies depend on its keys and their order."""
        catalog, plan, profile = self.catalog, self.plan, self.profile

        def format_title(item_index: int) -> str:
            return catalog.format_name(item_index)[:MAX_PROMPT_TITLE_LENGTH]

        soft_preferences = {
            "message": self.request.message,
            "mood": plan.mood,
            "discovery": plan.discovery,
            "like": catalog.format_names(plan.like[-MAX_PROMPT_SEED_ITEMS:]),
        }
        context = {
            "liked": [format_title(index) for index in profile.favorite_indices],
            "disliked": [format_title(index) for index in profile.disliked[-4:]],
            "preferences": self.request.preference_summary,
            "just_shown": [format_title(index) for index in catalog.get_indices(self.request.shown[-5:])],
            "request": {name: value for name, value in soft_preferences.items() if value},
        }
        descriptions = {
            catalog.ids[index]: " ".join([format_title(index), *catalog.item_genres[index][:4]])
            for index in prompt_candidates
        }
        count = min(plan.k, len(prompt_candidates), MAX_RANKED_ITEMS)
        has_reasons = bool(self.model and self.model.writes_reasons) and count <= MAX_REASON_COUNT
        return build_ranking_prompt(context | extra_context, descriptions, count, has_reasons)

    def _record_rewrite(self, rewrite: Plan | ModelFailure) -> None:
        if isinstance(rewrite, ModelFailure):
            self.trace.fallbacks.append(f"The model did not rewrite the request: {rewrite}. The rules' plan was used.")
        self._record_stage("plan", [], describe_rewrite(self.request.plan, self.plan))

    def _rank_with_model(self, model: Model) -> ModelTask[list[int]]:
        plan, weight = self.plan, self.request.fusion_weight
        note = f"Fused at the weight that the model earned on validation users, {weight}."
        if weight is None:
            has_soft_preference = bool(plan.mood or plan.discovery)
            weight = float(has_soft_preference)
            role = "chose, because the request has a soft wish" if weight else "only wrote tags and reasons"
            note = f"The model's weight has not been measured, so it {role}."
        count = min(plan.k, MAX_RANKED_ITEMS)
        prompt_candidates = self.candidates[: max(model.prompt_candidate_count, 2 * count) if weight else count]
        initial = yield from self._request_ranking("model", prompt_candidates)
        self.ranking = initial or self.ranking
        ranked = fuse_rankings(self.candidates, self.catalog.get_indices(self.ranking.items), weight)
        if self.request.reflect and initial:
            errors = initial.errors + find_diversity_errors(self.catalog, plan, ranked[: plan.k] if weight else [])
            findings = f"Found: {'; '.join(errors)}." if errors else "Found nothing to repair."
            self._record_stage("reflect", ranked, findings)
            if errors:
                repaired = yield from self._request_ranking(
                    "repair", prompt_candidates, first_try=initial.items, to_fix=errors
                )
                if repaired and len(repaired.items) >= len(initial.items):
                    self.ranking = repaired
                    ranked = fuse_rankings(self.candidates, self.catalog.get_indices(repaired.items), weight)
        if self.ranking.items:
            self.trace.weight = weight
            self._record_stage("fuse", ranked, note)
        return ranked

    def _request_ranking(self, stage: str, candidates: Sequence[int], **context: object) -> ModelTask[Ranking | None]:
        response = yield self.build_prompt(candidates, **context)
        if isinstance(response, ModelFailure):
            fallback = "This is the engine's list" if stage == "model" else "The list was not repaired"
            self.trace.fallbacks.append(f"The model gave no reply: {response}. {fallback}.")
            return None
        count = min(self.plan.k, len(candidates), MAX_RANKED_ITEMS)
        ranking = parse_ranking(response, self.catalog.get_ids(candidates), count)
        errors = "; ".join(ranking.errors)
        self.trace.stages.append(Stage(name=stage, items=ranking.items, note=errors))
        if errors:
            self.trace.fallbacks.append(f"In the {stage} stage {errors}. The engine's order filled the gaps.")
        return ranking

    def _record_stage(self, name: str, ranked: Sequence[int], note: str = "") -> None:
        self.trace.stages.append(Stage(name=name, items=self.catalog.get_ids(ranked[: self.plan.k]), note=note))

    def _get_source(self) -> Literal["engine", "popularity", "model", "fallback"]:
        if isinstance(self.request.rewrite, ModelFailure) or (self._uses_ranking_prompt and not self.ranking.items):
            return "fallback"
        return "model" if self.trace.weight or self._is_rewritten else self.trace.evidence.source

    def _build_notes(self, items: Sequence[Item]) -> list[str]:
        """Complete `plan.problems`, and return them followed by the other notes for the user."""
        plan, evidence, notes = self.plan, self.trace.evidence, []
        new_count = sum("rewatch" not in item.tags for item in items)
        if plan.rewatch == "wanted" and new_count:
            plan.problems.append(
                f"Too few films that you liked fit a rewatch, so new ones fill {new_count} of the places."
            )
        plan.problems += find_plan_problems(plan, self.catalog)
        if len(items) < plan.k:
            match_count = int(self.catalog.compute_plan_mask(plan).sum())
            excluded_count = match_count - len(items)
            detail = f", of which {excluded_count} rated, refused, or shown already" if excluded_count > 0 else ""
            plan.problems.append(
                f"Only {len(items)} can be offered, not {plan.k}. Matching films: {match_count}{detail}."
                if match_count
                else "Impossible: no film in the catalogue meets all of these constraints."
            )
        notes += [self.trace.stages[0].note] * self._is_rewritten
        notes += build_search_notes(self.catalog, plan)
        if words := [word for word in plan.not_understood if word not in plan.terms + plan.exclude_terms]:
            notes.append(f"Not understood: {', '.join(words)}.")
        if not evidence.ratings and (plan.user_id is not None or not plan.like):
            cause = "No user was named" if plan.user_id is None else f"User {plan.user_id} has no ratings in the data"
            basis = "popularity" if evidence.source == "popularity" else "the films they named"
            has_match = any(item.matched_terms for item in items)
            notes.append(f"{cause}, so this list goes by {'the text and by ' * has_match}{basis}.")
        return [*plan.problems, *notes, *self.trace.fallbacks]
