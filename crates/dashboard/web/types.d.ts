// The shapes that src/views sends.

/** The server sends a severity in fields named `mood`. */
export type Severity = "idle" | "good" | "busy" | "held" | "undone" | "bad";
export type Kind = "Rollout" | "FleetRollout";

export interface Reference {
  kind: Kind;
  namespace: string;
  name: string;
}

export type View =
  | { page: "front" | "rollouts" | "services" | "clusters" }
  | ({ page: "rollout"; run?: string } & Reference)
  | { page: "cluster"; namespace: string; name: string };

export interface Session {
  user: string | null;
  problems: string[];
  isStale: boolean;
}

export interface Hold {
  reason: string;
  message: string;
  remedies: { effect: string; command: string }[];
}

export interface Action {
  verb: string;
  skip?: string[];
  cluster?: string;
}

export interface Offer {
  label: string;
  isAwaited: boolean;
  action: Action;
}

export interface Summary extends Reference {
  phase: string;
  mood: Severity;
  headline: string;
  message: string;
  /** The holds that need a person to act. */
  needs: Hold[];
  offers: Offer[];
  /** The run or release that the page shows. An action sends it back as its precondition. */
  stake: (string | null)[];
}

export interface Stage {
  name: string;
  state: string;
  mood: Severity;
  bake: { seconds: number; of: number } | null;
}

export interface Item {
  name: string;
  namespace?: string;
  state: string;
  mood: Severity;
  detail: string;
}

export interface Run {
  id: string;
  version: string;
  phase: string;
  mood: Severity;
  at: string | null;
  requests: string[];
  message: string;
}

export interface Detail {
  holds: Hold[];
  history: Run[];
  run: string;
  stages: Stage[];
}

export interface TimelineEntry {
  at: string | null;
  mood: Severity;
  by: string;
  message: string;
  reason: string;
}

export interface Point {
  at: string;
  value: number;
  baseline?: number;
}

export interface Series {
  cluster: string;
  check?: string;
  min?: number;
  max?: number;
  points: Point[];
}

export interface Member {
  namespace: string;
  name: string;
  health: string;
  mood: Severity;
  version: string;
  labels: Record<string, string>;
  message: string;
}

export interface Cell {
  text: string;
  mood: Severity;
}

export interface RolloutInCluster extends Reference {
  mood: Severity;
  runs: Cell | null;
  trouble: string;
  state: string;
  detail: string;
  log: string | null;
  series: Series[];
}

export interface Columns {
  shown: { clusters: [namespace: string, name: string][]; count: number }[];
  omitted: number;
}

export interface Row extends Reference {
  totals: [Cell, number][];
  cells: (number | null)[];
}

/** The parts that a view has one of, by their keys. */
export interface Parts {
  session: Session;
  detail: Detail;
  series: Series[];
  member: Member | null;
  columns: Columns;
}

/** The item type of each list, by the prefix of its parts' keys. */
export interface Lists {
  rollouts: Summary;
  down: Member;
  members: Member;
  presences: RolloutInCluster;
  rows: Row;
  timeline: TimelineEntry;
  [items: `items/${number}`]: Item;
}

export interface Changes {
  changed: Record<string, { hash: string; value: unknown }>;
  removed: string[];
}

/** What the person has chosen on the page. */
export interface Choices {
  filter: string;
  /** The lists that are shown in full. */
  expanded: Set<string>;
}

export type Child = Node | string | number | false | null | undefined | Child[];
export type Attributes = Record<string, string | number | boolean | null | undefined>;
