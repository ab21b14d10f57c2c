// The values that the guard keeps with `$.state`. The client's validator requires each to be declared here.
declare module 'claude-code' {
  interface PluginState {
    'modgate-guard': { run: string }
  }
}
