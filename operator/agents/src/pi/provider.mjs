// An extension of Pi's, which follows the definitions of `provider` and `model`. Pi knows how to ask a model only at
// its maker's address, so this copies that from its catalogue. A feature that a proxy may lack stays off.
import { getBuiltinModels } from "@earendil-works/pi-ai/providers/all";

const MAKERS = ["anthropic", "openai", "moonshotai"];
const HABITS = [
  "forceAdaptiveThinking",
  "maxTokensField",
  "requiresReasoningContentOnAssistantMessages",
  "supportsReasoningEffort",
  "supportsStore",
  "supportsTemperature",
  "thinkingFormat",
];

export default function (pi) {
  const catalogue = MAKERS.flatMap((maker) => getBuiltinModels(maker));
  const known = catalogue.find(({ id, api }) => id === model.id && api === provider.api);
  const { input = ["text"], inputLimits, thinkingLevelMap, compat = {} } = known ?? {};
  const habits = Object.fromEntries(Object.entries(compat).filter(([name]) => HABITS.includes(name)));
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const entry = { name: model.id, contextWindow: 128000, cost, input, inputLimits, thinkingLevelMap, compat: habits };
  pi.registerProvider("agentflow", { ...provider, models: [{ ...entry, ...model }] });
}
