/** The machine, as far as set-up asks it things and changes it. */
export interface SetupHost {
  readonly platform: NodeJS.Platform;
  readonly isRoot: boolean;
  readonly env: NodeJS.ProcessEnv;
  /** What a command prints, or nothing if it is missing or fails. */
  ask(command: readonly string[]): string | undefined;
  /** Runs a command in the user's sight, and says whether it succeeded. */
  run(command: readonly string[]): boolean;
  say(line: string): void;
}

/** Something that comes from the system, with the Debian package that has it. */
interface Need {
  readonly name: string;
  readonly debian: string;
  isMet(machine: SetupHost): boolean;
}

const BROWSERS = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable', 'microsoft-edge'];

function works(machine: SetupHost, ...command: string[]): boolean {
  return machine.ask(command) !== undefined;
}

export const NEEDS_TO_RUN: readonly Need[] = [
  {
    name: 'Chromium',
    debian: 'chromium',
    isMet: (machine) =>
      Boolean(machine.env.OPDIFF_CHROMIUM) || BROWSERS.some((browser) => works(machine, browser, '--version')),
  },
  {
    name: 'the Vulkan loader',
    debian: 'libvulkan1',
    isMet: (machine) => machine.ask(['/sbin/ldconfig', '-p'])?.includes('libvulkan.so.1') ?? false,
  },
];

export const NEEDS_TO_TEST: readonly Need[] = [
  ...NEEDS_TO_RUN,
  {
    name: 'Python with numpy',
    debian: 'python3-numpy',
    isMet: (machine) => ['python3', '/usr/bin/python3'].some((python) => works(machine, python, '-c', 'import numpy')),
  },
  { name: 'Rust', debian: 'cargo', isMet: (machine) => works(machine, 'cargo', '--version') },
];

/** Installs what is missing, as root on Debian. Elsewhere it says what to do. What stays missing makes loud skips. */
export function meetNeeds(needs: readonly Need[], machine: SetupHost): void {
  // Other systems have a GPU API of their own, and no one package manager: `opdiff doctor` has advice for them.
  if (machine.platform !== 'linux') return;
  const missing = needs.filter((need) => !need.isMet(machine));
  if (missing.length === 0) return;
  const names = missing.map(({ name }) => name).join(' and ');
  const install = ['apt-get', 'install', '-y', '--no-install-recommends', ...missing.map(({ debian }) => debian)];
  if (!works(machine, 'apt-get', '--version')) {
    machine.say(`going on without ${names}. Get what is missing from your system's package manager`);
    return;
  }
  if (machine.isRoot) {
    machine.say(`installing ${names}`);
    // One source that cannot be reached fails the update, and the others may still have the packages.
    machine.run(['apt-get', 'update']);
    if (machine.run(install)) return;
  }
  machine.say(`going on without ${names}. To get what is missing: sudo ${install.join(' ')}`);
}
