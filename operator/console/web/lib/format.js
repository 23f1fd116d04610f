// Numbers and times as people read them. What is not known is a dash, never zero.

export const UNKNOWN = "–";

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});
const orUnknown = (format) => (value) => (value == null || Number.isNaN(value) ? UNKNOWN : format(value));

export const count = orUnknown(whole.format);
export const compact = orUnknown((value) => short.format(value).replace("K", "k"));
export const percent = orUnknown((fraction) => `${Math.floor(fraction * 100 + 1e-9)}%`);
export const timeOfDay = orUnknown(clock.format);
export const dateTime = orUnknown(calendar.format);
export const plural = (number, noun, nouns = `${noun}s`) => `${count(number)} ${number === 1 ? noun : nouns}`;

export const dollars = orUnknown((usd) => `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`);

export const duration = orUnknown((ms) => {
  const seconds = Math.max(0, ms) / 1000;
  if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 59.95) return `${Number(seconds.toFixed(1))}s`;
  const total = Math.round(seconds);
  const [size, unit, partSize, partUnit] =
    total < 3600 ? [60, "m", 1, "s"] : total < 86400 ? [3600, "h", 60, "m"] : [86400, "d", 3600, "h"];
  const rest = Math.floor((total % size) / partSize);
  return `${Math.floor(total / size)}${unit}${rest ? ` ${rest}${partUnit}` : ""}`;
});

export const ago = orUnknown((at) => {
  const elapsed = Date.now() - at;
  return elapsed < 60_000 ? "just now" : `${duration(elapsed).split(" ")[0]} ago`;
});

export const bytes = orUnknown((size) => {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${Number((size / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB"][power]}`;
});

/** `goals_met` and `BudgetExhausted` as `Goals met` and `Budget exhausted`. */
export function words(name) {
  const spaced = (name ?? "")
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .replaceAll("_", " ")
    .replaceAll(":", ": ");
  return spaced.charAt(0).toUpperCase() + spaced.slice(1).toLowerCase();
}

/** Those parts that are there, with dots between. */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
