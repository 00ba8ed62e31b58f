"""Each user's conversation state. It is bounded in size and never written to disk."""

import threading
from collections import OrderedDict, deque

from recbook.agent.catalog import Catalog
from recbook.agent.schemas import Id, Plan, Recommendations

MAX_USERS, MAX_SHOWN_ITEMS, MAX_FEEDBACK_ITEMS = 5000, 300, 100


class Conversation:
    """Hold `lock` for a whole turn, so that concurrent requests cannot receive the same items."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.turn_count = 0
        self.plan: Plan | None = None
        self.last_list: list[Id] = []
        self.shown: deque[Id] = deque(maxlen=MAX_SHOWN_ITEMS)
        self.liked: deque[Id] = deque(maxlen=MAX_FEEDBACK_ITEMS)
        self.excluded: deque[Id] = deque(maxlen=MAX_FEEDBACK_ITEMS)
        self.seen: deque[Id] = deque(maxlen=MAX_FEEDBACK_ITEMS)  # the subset of `excluded` that was only seen
        self.pending_seen: list[Id] = []  # the items that the current message reports as seen

    def record_turn(self, response: Recommendations) -> None:
        self.turn_count += 1
        self.plan = Plan(**response.plan.model_dump())  # a deep copy, several times faster than `model_copy`
        item_ids = [item.item_id for item in response.items]
        self.last_list = item_ids or self.last_list
        self.shown.extend(item_ids)
        self.add_feedback(self.plan.like, liked=True)
        self.add_feedback(self.plan.unlike + self.plan.exclude_items, liked=False)
        self.seen.extend(item_id for item_id in self.pending_seen if item_id in self.plan.exclude_items)
        self.pending_seen = []

    def add_feedback(self, item_ids: list[Id], liked: bool) -> None:
        """Record likes, or dislikes, of `item_ids`, replacing previous feedback on them."""
        for item_id in item_ids:
            for feedback in (self.liked, self.excluded, self.seen):
                if item_id in feedback:
                    feedback.remove(item_id)
            (self.liked if liked else self.excluded).append(item_id)

    def remove_feedback(self, item_ids: list[Id], liked: bool) -> None:
        """Remove likes, or dislikes, of `item_ids`. Items that the user has seen stay excluded."""
        feedback = self.liked if liked else self.excluded
        for item_id in item_ids:
            if item_id in feedback and item_id not in self.seen:
                feedback.remove(item_id)

    def format_summary(self, catalog: Catalog) -> str:
        lines = [f"{self.turn_count} request{'s' * (self.turn_count != 1)} in this conversation."]
        rejected = deque(item_id for item_id in self.excluded if item_id not in self.seen)
        groups = {"Recommended": self.shown, "Liked": self.liked, "Already seen": self.seen, "Refused": rejected}
        lines += [f"{label}: {join_latest(catalog.format_names(ids))}" for label, ids in groups.items() if ids]
        return "\n".join(lines)


def join_latest(names: list[str], max_count: int = 10) -> str:
    """Join the last `max_count` names, and count the others."""
    omitted_count = len(names) - max_count
    return "; ".join(names[-max_count:]) + (f"; and {omitted_count} earlier" if omitted_count > 0 else "")


class ConversationCache:
    """A least-recently-used cache of one conversation for each user."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._conversations: OrderedDict[Id, Conversation] = OrderedDict()

    def get_conversation(self, user_id: Id | None) -> Conversation:
        """Return the user's conversation. For None it is a new one, since anonymous users must not share state."""
        if user_id is None:
            return Conversation()
        with self._lock:
            conversation = self._conversations.setdefault(user_id, Conversation())
            self._conversations.move_to_end(user_id)
            if len(self._conversations) > MAX_USERS:
                self._conversations.popitem(last=False)
            return conversation

    def delete_conversation(self, user_id: Id) -> None:
        with self._lock:
            self._conversations.pop(user_id, None)
