/** Small Java programs for the tests: their libraries from Maven Central, and their classes, both kept in `.cache/java`. */
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { folderOnPath } from '../broker/conda.mjs';

export const JAVA_SOURCES = dirname(fileURLToPath(import.meta.url));

const CACHE = join(JAVA_SOURCES, '..', '..', '.cache', 'java');
const COPY_DEPENDENCIES = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies';
const TIMEOUT_MS = 10 * 60_000;

/** For a JVM that lives for seconds: it starts sooner, and takes less CPU and memory. */
export const LIGHT_JVM = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-XX:-UsePerfData', '-Xmx512m'];

/** Resolves `group:artifact:version` coordinates, with all that they depend on, to one entry for a class path. */
export async function resolveLibraries(coordinates) {
  const folder = await cached('libraries', coordinates, async (work) => {
    console.error(`Fetching ${coordinates.join(', ')} with Maven into .cache/…`);
    await writeFile(join(work, 'pom.xml'), pomFor(coordinates));
    const goal = [COPY_DEPENDENCIES, '-DincludeScope=runtime', `-DoutputDirectory=${work}`];
    // Maven's time goes into waiting for one small file after another, which more threads shorten.
    const options = ['--batch-mode', '--quiet', '-Dmaven.artifact.threads=16'];
    const env = { ...process.env, MAVEN_OPTS: [...LIGHT_JVM, process.env.MAVEN_OPTS ?? ''].join(' ') };
    await runTool('mvn', [...options, ...goal], { cwd: work, env });
  });
  return join(folder, '*');
}

/**
 * Compiles a program, unless it is unchanged, and resolves with the arguments on which `java` runs it. `sources` are
 * paths of .java files, `main` is the class to run, and `libraries` are Maven coordinates.
 */
export async function javaProgram({ sources, main, libraries = [], jvm = LIGHT_JVM }) {
  const jars = await resolveLibraries(libraries);
  const texts = await Promise.all(sources.map((source) => readFile(source, 'utf8')));
  const classes = await cached('classes', [...libraries, ...texts], (work) => {
    const options = ['-encoding', 'UTF-8', '-proc:none', '-parameters', '-cp', jars, '-d', work];
    return runTool('javac', [...LIGHT_JVM.map((flag) => `-J${flag}`), ...options, ...sources]);
  });
  return [...jvm, '-Dfile.encoding=UTF-8', '-Djava.net.preferIPv4Stack=true', '-cp', classes + delimiter + jars, main];
}

/** Runs a program to its end, and resolves with what it printed. */
export async function runJava(program, args = [], timeoutMs = 120_000) {
  return runTool('java', [...(await javaProgram(program)), ...args], { timeout: timeoutMs });
}

async function runTool(tool, args, options = {}) {
  if (folderOnPath(tool) === undefined) {
    throw new Error(`There is no ${tool} on PATH. These tests need Maven, and a JDK of version 17 or later.`);
  }
  try {
    const { stdout } = await promisify(execFile)(tool, args, { timeout: TIMEOUT_MS, maxBuffer: 2 ** 26, ...options });
    return stdout;
  } catch (error) {
    const ending = error.killed ? 'ran out of time' : 'failed';
    throw new Error(`${tool} ${ending}:\n${error.stdout}${error.stderr}`, { cause: error });
  }
}

/** A folder is filled under another name and then renamed, so a half-finished one is never seen. Of two, the first wins. */
async function cached(kind, inputs, fill) {
  const folder = join(CACHE, `${kind}-${createHash('sha256').update(inputs.join('\0')).digest('hex').slice(0, 16)}`);
  if (existsSync(folder)) return folder;
  await mkdir(CACHE, { recursive: true });
  const work = await mkdtemp(`${folder}-`);
  try {
    await fill(work);
    await rename(work, folder);
  } catch (error) {
    await rm(work, { recursive: true, force: true });
    if (!existsSync(folder)) throw error;
  }
  return folder;
}

function pomFor(coordinates) {
  const dependencies = coordinates.map((coordinate) => {
    const [, group, artifact, version] = /^([\w.-]+):([\w.-]+):([\w.-]+)$/.exec(coordinate) ?? [];
    if (version === undefined) throw new Error(`'${coordinate}' is not of the form group:artifact:version.`);
    return `<dependency><groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version></dependency>`;
  });
  return `<project>
    <modelVersion>4.0.0</modelVersion>
    <groupId>local</groupId><artifactId>libraries</artifactId><version>1</version>
    <dependencies>${dependencies.join('')}</dependencies>
  </project>`;
}
