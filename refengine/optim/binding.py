"""A rule with the settings of one group, kept in step with the group as that is edited."""

from typing import Any

from refengine.optim.hyperparameters import checked, is_fixed
from refengine.optim.rule import Rule, RuleFunction

UNSEEN = object()


class Binding:
    """Checks only what has changed, since a schedule edits one entry before every step."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.function = rule, rule.function
        self.seen: dict[str, Any] = {}
        self.settings: dict[str, Any] = {}

    def to(self, group: dict[str, Any]) -> RuleFunction:
        """The rule, bound to what the group now holds."""
        seen, changed = self.seen, {}
        for key, x in group.items():
            if x is not seen.get(key, UNSEEN):
                changed[key] = x
        if not changed and len(group) == len(seen):
            return self.function
        if group.keys() == seen.keys() and changed.keys() <= self.settings.keys():
            self.settings = checked(changed, self.rule.built_in, self.settings)
        else:
            self.settings, self.seen, changed = self.rule.group_settings(group), {}, group
        self.function = self.rule.bind(self.settings)
        for key, x in changed.items():
            self.seen[key] = x if is_fixed(x) or key not in self.settings else UNSEEN
        return self.function
