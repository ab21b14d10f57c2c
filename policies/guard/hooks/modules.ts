// Whether an admitted plugin's module really runs. The client asks the guard about plugins whose module it left out.
import type { PluginRegisterInput } from 'claude-code'
import { hasModule } from './verdict'

export type Obstacle = { reason: 'shadowed' | 'broken'; detail: string }

const built = new Set<string>()
const firstOfName = new Map<string, string>()

/** `names` are those of the modules that the client has loaded. */
export function noteBuilt(names: readonly string[]) {
  for (const name of names) built.add(name)
}

/**
 * What keeps this plugin's module from running, if anything. Call it for every plugin, in the client's order.
 * Of two modules with one name only the first loads, even if the guard then refuses that one.
 */
export function obstacleTo(plugin: PluginRegisterInput): Obstacle | undefined {
  if (!hasModule(plugin)) return undefined
  const { name, provenance, uses } = plugin
  // The client reports no hooks and no calls for a module that did not load.
  const surelyLoaded = uses.events.length > 0 || uses.calls.length > 0
  if (surelyLoaded || !firstOfName.has(name)) firstOfName.set(name, provenance)
  const first = firstOfName.get(name)!
  if (first !== provenance) return { reason: 'shadowed', detail: first }
  return surelyLoaded || built.has(name) ? undefined : { reason: 'broken', detail: '' }
}
