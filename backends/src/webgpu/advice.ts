/** What a machine lacks for Dawn, and how to get it on that system. The needs are those of `webgpu` 0.6's binaries. */
import { release } from 'node:os';

const BUILDS = ['darwin-arm64', 'darwin-x64', 'linux-arm64', 'linux-x64', 'win32-arm64', 'win32-x64'];
/** The kernel of macOS 26. */
const MIN_DARWIN = 25;
const IN_BROWSER = '--browser, which runs WebGPU in Chromium';
const LAVAPIPE =
  'lavapipe, which has shader-f16 and subgroups: micromamba create -y -p ~/.cache/opdiff/lavapipe -c conda-forge mesa-lavapipe';

interface System {
  readonly platform: NodeJS.Platform;
  readonly arch: string;
  /** The kernel's version. */
  readonly release: string;
}

const THIS_SYSTEM: System = { platform: process.platform, arch: process.arch, release: release() };

function remedyFor(message: string, { platform, arch, release }: System): string {
  if (!BUILDS.includes(`${platform}-${arch}`)) return `It has no build for ${platform}-${arch}. Use ${IN_BROWSER}`;
  const reinstall = 'Reinstall it: npm install webgpu';
  if (message.startsWith('Cannot find')) return reinstall;
  if (platform === 'darwin' && Number.parseInt(release, 10) < MIN_DARWIN) {
    return `It needs macOS 26 or later. Update macOS, or use ${IN_BROWSER}`;
  }
  if (platform === 'linux' && /GLIBC|CXXABI|libstdc\+\+|ld-linux|Error relocating/.test(message)) {
    const needs = 'It needs glibc 2.34 and the libstdc++ of GCC 12, as in Debian 12 and Ubuntu 22.04, and not musl';
    return `${needs}. Use such a system or container, or ${IN_BROWSER}`;
  }
  // Windows does not name the library that it misses, and gives its message in the user's language.
  if (platform === 'win32') {
    const install = `winget install Microsoft.VCRedist.2015+.${arch}`;
    return `It needs a current Visual C++ runtime: ${install}. Or use ${IN_BROWSER}`;
  }
  return reinstall;
}

/** `message` is that of the error from loading the package. */
export function loadFailureAdvice(message: string, system = THIS_SYSTEM): string {
  const [cause] = message.split(/\r?\n/);
  return `the webgpu package does not load (${cause}). ${remedyFor(message, system)}`;
}

export function noAdapterAdvice(platform = process.platform): string {
  if (platform === 'darwin') return `no WebGPU adapter: Metal offers no GPU here. Use ${IN_BROWSER}`;
  if (platform === 'win32') return `no WebGPU adapter for Direct3D 12. Update the GPU's driver, or use ${IN_BROWSER}`;
  return 'no GPU and no software Vulkan driver. Install one: sudo apt-get install -y chromium libvulkan1';
}

export function noFeatureAdvice(onlySoftware: boolean, platform = process.platform): string {
  if (platform !== 'linux') return "Update the GPU's driver, or use a machine whose GPU has that";
  return `${onlySoftware ? 'Use a machine with a GPU, or install' : 'Install'} ${LAVAPIPE}`;
}
