/**
 * The sources in `page`, bundled by scripts/console-page.mjs. They are strings in a module and not files beside it, so
 * that they also reach an app which is bundled itself.
 */
export declare const SCRIPT: string;
export declare const STYLE: string;
