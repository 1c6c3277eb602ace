declare module 'gpu.js/dist/gpu-browser.js' {
  const library: unknown;
  export default library;
}
