// Light or dark: as the system has it, until the reader chooses.

const THEME = "agentflow.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

export function toggleTheme() {
  const next = (localStorage.getItem(THEME) ?? systemTheme()) === "dark" ? "light" : "dark";
  if (next === systemTheme()) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, next);
  applyTheme();
}
