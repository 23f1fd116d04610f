// Small sums that layouts and charts share.

export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
export const sum = (items, of = (item) => item) => items.reduce((total, item) => total + (of(item) ?? 0), 0);
export const greatest = (items, of, least = 0) =>
  items.reduce((most, item) => Math.max(most, of(item) ?? least), least);
export const range = (from, to) => Array.from({ length: Math.max(0, to - from) }, (_, index) => from + index);

/** The least of 1, 2 and 5 times a power of ten that is at least `size`. */
export function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= size);
}
