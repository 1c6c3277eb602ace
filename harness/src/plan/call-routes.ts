/** Which of a backend's kernels take the calls of a graph, with conventions bridged as when the graph is run. */
import { type Case, repairedCase } from '../case.ts';
import { NOT_IMPLEMENTED, type Refusal, type Variables, whyNoKernel } from '../device.ts';
import { cached } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import { askingForStages, fused } from '../program/fit.ts';
import { firstStage, type Graph, type Node, paramsOfRun, type Spelling } from '../program/graph.ts';
import { underConventions } from '../program/select-kernel.ts';
import type { Session } from '../session.ts';
import { TestedKernel } from '../trial/kernel.ts';

/** One run of a graph, such as a decode step. */
export interface GraphRun {
  readonly graph: Graph;
  readonly variables: Variables;
}

/** What one kernel says to a call. */
export interface Offer {
  readonly kernel: TestedKernel;
  readonly testCase: Case;
  readonly refusal?: Refusal;
}

/** A distinct call, known by the first stage that it computes. */
export interface Route {
  readonly stage: string;
  /** As the graph has it. */
  readonly call: Case;
  readonly offers: readonly Offer[];
}

export interface Routes {
  readonly all: ReadonlySet<Route>;
  /** Those that the graph cannot do without: no fused kernel runs in their place. */
  readonly needed: ReadonlySet<Route>;
}

export function isTaken({ offers }: Pick<Route, 'offers'>): boolean {
  return offers.some(({ refusal }) => refusal === undefined);
}

/** On the first input family that suits these params. */
function caseOfCall(spec: OpSpec, params: Params): Case | undefined {
  for (const input of Object.keys(spec.families)) {
    const testCase = repairedCase(spec, { ...params, input });
    if (testCase !== undefined) return testCase;
  }
  return undefined;
}

/** Graphs compute in f32, and an engine in whichever type its kernel lists. The cache follows, if it can. */
function inListedTypes({ info, conventions }: TestedKernel, params: Params): Params[] {
  const listed = (conventions.act_type ?? []).filter((type) => info.accepts.act_type?.includes(type));
  const further = listed.filter((type) => type !== params.act_type && !info.acceptsAll);
  const cacheIn = (type: Params[string]): Params =>
    conventions.cache_type?.includes(type) ? { cache_type: type } : {};
  return [params, ...further.map((act_type) => ({ ...params, act_type, ...cacheIn(act_type) }))];
}

export class CallRouter {
  private readonly session: Session;
  private readonly replaced: readonly string[];
  private readonly kernels = new Map<string, TestedKernel[]>();
  private readonly routes = new Map<string, Promise<Route>>();

  /** `replaced` names the built-in ops that users' own take the place of in this run. */
  constructor(session: Session, replaced: readonly string[]) {
    this.session = session;
    this.replaced = replaced;
  }

  async route(runs: readonly GraphRun[]): Promise<Routes> {
    const [all, needed] = [new Set<Route>(), new Set<Route>()];
    for (const { graph, variables } of runs) {
      let { nodes } = graph;
      for (const block of graph.blocks ?? []) {
        if (this.kernelsOf(block.spec).length === 0) continue;
        const route = await this.routeOf(askingForStages(block, false), variables);
        all.add(route);
        needed.add(route);
        if (isTaken(route)) nodes = fused(nodes, block);
      }
      const left = new Set(nodes);
      for (const node of graph.nodes) {
        const route = await this.routeOf(node, variables);
        all.add(route);
        if (left.has(node)) needed.add(route);
      }
    }
    return { all, needed };
  }

  /** The reason for a call that no kernel was asked about. */
  whyNone({ name }: OpSpec): string {
    const inRun = this.replaced.includes(name) ? `your own op replaces the built-in ${name} in this run` : undefined;
    return whyNoKernel(this.session.info, [name]) ?? inRun ?? NOT_IMPLEMENTED;
  }

  /** A block's stand-in is no kernel: its calls are the graph's own. */
  private kernelsOf(spec: OpSpec): TestedKernel[] {
    if (this.replaced.includes(spec.name)) return [];
    return cached(this.kernels, spec.name, () =>
      TestedKernel.allOf(this.session, spec).filter(({ standIn }) => standIn === undefined),
    );
  }

  private routeOf(given: Node, variables: Variables): Promise<Route> {
    const atRun = (spelling: Spelling): Spelling => ({
      spec: spelling.spec,
      params: paramsOfRun({ ...given, ...spelling }, variables),
    });
    const node = { ...given, ...atRun(given) };
    const fallback = given.fallback && atRun(given.fallback);
    return cached(
      this.routes,
      JSON.stringify([node.spec.name, node.params, node.either, fallback?.params]),
      async () => {
        const call = caseOfCall(node.spec, node.params);
        if (call === undefined) throw new Error(`the call of ${node.spec.name} for ${firstStage(node)} makes no case`);
        const offers = await this.offersOf(node, node);
        // Another op only stands in, but each kernel of this one gets the call in the spelling that it takes.
        if (fallback && (fallback.spec.name === node.spec.name || !isTaken({ offers }))) {
          const takers = offers.filter(({ refusal }) => refusal === undefined).map(({ kernel }) => kernel);
          offers.push(...(await this.offersOf(fallback, node, takers)));
        }
        return { stage: firstStage(node), call, offers };
      },
    );
  }

  private async offersOf(spelling: Spelling, node: Node, except: readonly TestedKernel[] = []): Promise<Offer[]> {
    const { spec } = spelling;
    const offers: Offer[] = [];
    for (const kernel of this.kernelsOf(spec).filter((each) => !except.includes(each))) {
      const agreed = underConventions(spelling, node, kernel.info);
      const spelt = typeof agreed === 'string' ? [spelling.params] : inListedTypes(kernel, agreed);
      for (const testCase of spelt.flatMap((params) => caseOfCall(spec, params) ?? [])) {
        const [answer] = typeof agreed === 'string' ? [{ reason: agreed }] : await kernel.ask([testCase]);
        offers.push({ kernel, testCase, refusal: 'reason' in answer ? answer : undefined });
      }
    }
    return offers;
  }
}
