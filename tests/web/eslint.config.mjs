import js from "@eslint/js";

const MARKUP_SINKS = [
  "innerHTML",
  "outerHTML",
  "insertAdjacentHTML",
  "setHTMLUnsafe",
  "createContextualFragment",
  "srcdoc",
];

export default [
  js.configs.recommended,
  // tsc checks names, and unlike eslint it knows that the page's files share one scope.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error", "no-var": "error", "no-shadow": "error" } },
  {
    files: ["analyzer/web/src/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      "no-unused-vars": ["error", { vars: "local" }],
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({ property, message: "Tenants write the data: use element()." })),
      ],
    },
  },
];
