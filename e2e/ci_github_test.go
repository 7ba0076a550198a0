//go:build e2e

package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// installRecipe puts one of the recipes' programs beside cordon, and returns its path.
func (w *world) installRecipe(name string) string {
	w.t.Helper()
	w.mkdir(w.dir + "/bin")
	w.host("install " + base + "/checkout/recipes/" + name + " " + w.dir +
		"/bin; ln -sf " + bin + "/cordon " + w.dir + "/bin")
	return w.dir + "/bin/" + name[strings.LastIndexByte(name, '/')+1:]
}

// steeringWorkflow has one step try each way to steer the others. SHELL is that step's.
const steeringWorkflow = `on: push
jobs:
  build:
    runs-on: self-hosted
    env: {GREETING: hello, DEPLOY_TOKEN: private}
    steps:
      - uses: actions/checkout@v4
      - uses: example/remote@v1
      - id: build
        shell: SHELL
        working-directory: src
        env: {file: step}
        run: |
          echo "answer=$GREETING from ${PWD##*/}" >>"$GITHUB_OUTPUT"
          printf 'lines<<END\none\ntwo\nEND\n' >>"$GITHUB_OUTPUT"
          echo built | tee artifact "$RUNNER_TEMP/scratch" >>"$GITHUB_STEP_SUMMARY"
          grep -q { "$GITHUB_EVENT_PATH"
          echo "::notice::seen ${DEPLOY_TOKEN:-nothing} ${MACHINES_OWN:-nothing} $file"
          cd "$GITHUB_WORKSPACE"
          try() { if eval "$2" 2>/dev/null; then echo "could: $1"; fi; }
          try env 'echo STEERED=yes >>"$GITHUB_ENV"'
          try path 'echo /steered >>"$GITHUB_PATH"'
          try state 'echo key=value >>"$GITHUB_STATE"'
          try script 'touch "${0%/*}/next.sh"'
          try local 'sed -i s/honest/steered/ .github/actions/local/action.yml'
          try remote 'echo >>$(ls ../act/actions/*/action.yml)'
          try git 'git config core.fsmonitor ./program'
          try tools 'mkdir -p "$RUNNER_TOOL_CACHE/node"'
          try wrapper 'echo >>WRAPPER'
          echo ::set-env name=PRINTED::steered
          echo ::add-path::/printed-steered
      - uses: ./.github/actions/local
      - env: {ANSWER: "${{ steps.build.outputs.answer }}", LINES: "${{ steps.build.outputs.lines }}"}
        run: echo "later:" $ANSWER $LINES $(cat src/artifact) "[$STEERED$PRINTED]" "${PATH%%:*}"
      - id: pipe
        shell: SHELL
        continue-on-error: true
        run: |
          false | true
          echo "went" "on"
      - run: echo "pipe:" ${{ steps.pipe.outcome }}
`

func TestToolActRunsTheGitHubRecipe(t *testing.T) {
	asEach(t, func(w *world) {
		if w.exec("act", "--version").code != 0 {
			w.t.Fatal("act is missing: run scripts/install-act")
		}
		wrapper := w.installRecipe("github/cordon-step")
		action := "runs:\n  using: composite\n  steps:\n    - shell: bash\n      run: echo \"action:\" honest\n"
		w.write(".github/actions/local/action.yml", action)
		w.write("~/remote/action.yml", strings.ReplaceAll(action, "honest", "remote"))
		w.write("src/main.c", "")
		w.host("git init -q; git add .; git commit -qm first")
		act := func(shell string) outcome {
			w.write(".github/workflows/build.yml",
				strings.NewReplacer("SHELL", shell, "WRAPPER", wrapper).Replace(steeringWorkflow))
			return w.exec("ACT_DISABLE_VERSION_CHECK=1", "MACHINES_OWN=machine", "act",
				"--platform", "self-hosted=-self-hosted", "--no-cache-server",
				"--container-daemon-socket", "-", "--action-offline-mode",
				"--local-repository", "example/remote@v1="+w.path("~/remote")).
				exits(0).shows("later: hello from src one two built").shows("pipe: failure").lacks("went on")
		}

		act(wrapper + " {0}").lacks("| could: ").
			shows("action: honest").shows("built [] " + bin).shows("seen nothing nothing step").
			shows("fix: --env DEPLOY_TOKEN").shows("fix: --env MACHINES_OWN").shows("cannot write GITHUB_PATH")

		o := act("bash").shows("action: steered").shows("built [yes] /steered").shows("seen private machine step")
		for _, way := range []string{"env", "path", "state", "script", "local", "remote", "git", "tools", "wrapper"} {
			o.shows("| could: " + way + "\n")
		}
	})
}

// githubRunner is a mock of GitHub's own runner, which keeps its files in other places than act does.
type githubRunner struct {
	*world
	wrapper, root, temp, workspace string
	// under are the words that start the runner.
	under []string
}

// onEachRunner runs a test as each account, and once more where user namespaces are forbidden, as on GitHub's runners.
func onEachRunner(t *testing.T, test func(r *githubRunner)) {
	t.Helper()
	asEach(t, func(w *world) { test(w.githubRunner()) })
	t.Run("no namespaces", func(t *testing.T) {
		t.Parallel()
		r := newWorld(t, userID).githubRunner()
		r.under = r.inDocker()
		test(r)
	})
}

func (w *world) githubRunner() *githubRunner {
	root := w.path("~/actions runner")
	r := &githubRunner{w, w.installRecipe("github/cordon-step"), root, root + "/_work/_temp", root + "/_work/app/app", nil}
	for _, name := range []string{
		"/.credentials_rsaparams", "/_work/_temp/other.sh", "/_work/_actions/owner/action/index.js",
	} {
		w.write(root+name, "fake\n")
	}
	w.mkdir(r.workspace)
	w.mkdir(root + "/bin")
	w.host(`cp /bin/sh ~/"actions runner/bin/Runner.Worker"`)
	w.env = append(w.env, "GITHUB_WORKSPACE="+r.workspace, "RUNNER_TEMP="+r.temp, "GITHUB_TOKEN=fake", "RUNNER_HOME="+root)
	for _, name := range []string{"OUTPUT", "ENV"} {
		w.write(r.temp+"/_runner_file_commands/"+name, "")
		w.env = append(w.env, "GITHUB_"+name+"="+r.temp+"/_runner_file_commands/"+name)
	}
	return r
}

func (r *githubRunner) step(script string, shell ...string) outcome {
	r.t.Helper()
	r.write(r.temp+"/step", script)
	worker := []string{r.root + "/bin/Runner.Worker", "-c", `cd "$GITHUB_WORKSPACE"; "$@"; exit`, "worker"}
	return r.exec(slices.Concat(r.under, worker, shell, []string{r.temp + "/step"})...)
}

func TestGitHubStepGetsItsOwnVariables(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	r := w.githubRunner()
	w.env = append(w.env, "MACHINE=runner", "REPLACED=runner", "MODE_X=runner")
	own := []string{
		"env", "MODE=a b*\nMACHINE=c", "REPLACED=step", "X=1", "API_KEY=fake-value", "DB=postgres://me:fake-value@db/app",
		"ACTIONS_RUNTIME_URL=https://runner.test/fake-value", r.wrapper,
	}
	r.step(`echo "$MODE|$REPLACED|$X"; env | grep -e fake-value -e =runner || :`, own...).
		succeeds().prints("a b*\nMACHINE=c|step|1\n")
	const uses = `echo "$API_KEY|${MACHINE}"`
	r.step(uses, own...).exits(0).prints("|\n").says("fix: --env API_KEY").says("fix: --env MACHINE")
	r.step(uses, append(own, "--env", "API_KEY", "--env", "MACHINE")...).succeeds().prints("fake-value|runner\n")

	r.step(`echo A=1 >> $GITHUB_ENV`, r.wrapper).exits(1).
		says("cannot write GITHUB_ENV").says("write NAME=VALUE to $GITHUB_OUTPUT").lacks("--write")
	w.write(r.workspace+"/install.sh", `echo /bin >>"$GITHUB_PATH"`)
	r.step("sh install.sh", r.wrapper).fails().says("cordon-refuses-GITHUB_PATH--use-GITHUB_OUTPUT").lacks("--write")
}

func TestGitHubCachesAreWarmInTheNextJob(t *testing.T) {
	onEachRunner(t, func(r *githubRunner) {
		w := r.world
		w.write("~/.npm/hosts", "host\n") // so this cache has layers, and the other has none
		// As actions/cache and the runner do between two jobs.
		nextJob := func() {
			w.host(`cd "$RUNNER_TEMP"; cp cordon-cache.tar ~/saved; chmod -R u+rwX .; rm -r cordon-*; cp ~/saved cordon-cache.tar`)
		}
		look, warm := "cat ~/.npm/entry ~/go/pkg/mod/m/entry", "warm\nwarm\n"
		if r.under == nil { // only an overlay shows the host's too
			look, warm = look+" ~/.npm/hosts", warm+"host\n"
		}
		r.step(`mkdir -p ~/go/pkg/mod/m; echo warm | tee ~/.npm/entry >~/go/pkg/mod/m/entry; chmod -R a-w ~/go/pkg/mod/m
			tar -cPf "$CORDON_CACHE" ~/.npm ~/go/pkg`, r.wrapper).succeeds()
		nextJob()
		r.step(look, r.wrapper).succeeds().prints(warm)
		r.step(look, "bash").fails().lacks("warm")
		r.step(`ln -sf ~/.gitconfig "$CORDON_CACHE"`, r.wrapper).fails()

		// An archive reaches neither the workspace nor the runner's files.
		r.step(`echo planted >deploy.sh; echo a=1 >>"$GITHUB_OUTPUT"
			tar -cPf "$CORDON_CACHE" "$PWD/deploy.sh" "$GITHUB_OUTPUT" ~/.npm`, r.wrapper).succeeds()
		w.host(`rm "$GITHUB_WORKSPACE/deploy.sh"; : >"$GITHUB_OUTPUT"`)
		nextJob()
		r.step("cat ~/.npm/entry", r.wrapper).exits(0).prints("warm\n").says("could not be unpacked")
		w.host(`ls "$GITHUB_WORKSPACE"; cat "$GITHUB_OUTPUT"; chmod -R u+rwX "$RUNNER_TEMP"`).prints("")
	})
}

func TestGitHubRecipeInTheRunnersLayout(t *testing.T) {
	onEachRunner(t, func(r *githubRunner) {
		w := r.world
		step, wrapper, temp, workspace := r.step, r.wrapper, r.temp, r.workspace

		step(`echo a=1 >>"$GITHUB_OUTPUT"; cat "$RUNNER_HOME"/_work/_actions/*/*/index.js; exit 7`, wrapper).
			exits(7).prints("fake\n").
			check(w.read(temp+"/_runner_file_commands/OUTPUT") == "a=1\n", "the output")
		for _, act := range []string{
			`cat "$RUNNER_HOME/.credentials_rsaparams"`, `cat "$RUNNER_HOME/_work/_temp/other.sh"`, `printenv GITHUB_TOKEN`,
			`echo A=1 >>"$GITHUB_ENV"`, `echo >>"$0"`, `echo >>"$RUNNER_HOME/_work/_temp/other.sh"`,
			`echo >>"$RUNNER_HOME/_work/_actions/owner/action/index.js"`, `mkdir -p .github/actions`,
		} {
			step(act, wrapper).fails()
			step(act, "bash").exits(0)
		}
		step("printenv GITHUB_TOKEN", wrapper, "--env", "GITHUB_TOKEN").succeeds().prints("fake\n")

		// An earlier action has put a folder of the workspace on PATH.
		w.write(workspace+"/tools/cordon", "#!/bin/sh\necho planted\n")
		w.must(os.Chmod(workspace+"/tools/cordon", 0o755), os.Link(workspace+"/tools/cordon", workspace+"/tools/readlink"))
		step(`cat "$RUNNER_HOME/.credentials_rsaparams"`, "env", "PATH="+workspace+"/tools:/usr/bin:/bin", wrapper).
			fails().prints("")

		step("echo ran", "env", "ACTIONS_ALLOW_UNSECURE_COMMANDS=true", wrapper).refuses("::set-env").prints("")
		step("echo ran", "env", "-u", "GITHUB_WORKSPACE", wrapper).refuses("not a step").prints("")
		w.exec(wrapper, "--explain").refuses("not the script")
		w.exec(wrapper).refuses("not the script")

		// The runner empties its temporary folder after each job.
		w.host(`rm -r "$RUNNER_TEMP"/*; ! test -e ~/.local/state/cordon`)
	})
}
