//go:build e2e

package e2e

import (
	"os"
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
    env: {GREETING: hello, UNLISTED: private}
    steps:
      - uses: actions/checkout@v4
      - uses: example/remote@v1
      - id: build
        shell: SHELL
        working-directory: src
        run: |
          echo "answer=$GREETING from ${PWD##*/}" >>"$GITHUB_OUTPUT"
          printf 'lines<<END\none\ntwo\nEND\n' >>"$GITHUB_OUTPUT"
          echo built | tee artifact "$RUNNER_TEMP/scratch" >>"$GITHUB_STEP_SUMMARY"
          grep -q { "$GITHUB_EVENT_PATH"
          echo "::notice::seen ${UNLISTED:-nothing}"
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
			return w.exec("ACT_DISABLE_VERSION_CHECK=1", "act",
				"--platform", "self-hosted=-self-hosted", "--no-cache-server",
				"--container-daemon-socket", "-", "--action-offline-mode",
				"--local-repository", "example/remote@v1="+w.path("~/remote")).
				exits(0).shows("later: hello from src one two built").shows("pipe: failure").lacks("went on")
		}

		act(wrapper + " --env GREETING {0}").lacks("| could: ").
			shows("action: honest").shows("built [] " + bin).shows("seen nothing")

		o := act("bash").shows("action: steered").shows("built [yes] /steered").shows("seen private")
		for _, way := range []string{"env", "path", "state", "script", "local", "remote", "git", "tools", "wrapper"} {
			o.shows("| could: " + way + "\n")
		}
	})
}

// GitHub's own runner keeps its files in other places than act does.
func TestGitHubRecipeInTheRunnersLayout(t *testing.T) {
	asEach(t, func(w *world) {
		wrapper := w.installRecipe("github/cordon-step")
		runner := w.path("~/actions runner")
		temp, workspace := runner+"/_work/_temp", runner+"/_work/app/app"
		for _, name := range []string{
			"/.credentials_rsaparams", "/_work/_temp/other.sh", "/_work/_actions/owner/action/index.js",
		} {
			w.write(runner+name, "fake\n")
		}
		w.mkdir(workspace)
		w.mkdir(runner + "/bin")
		w.host(`cp /bin/sh ~/"actions runner/bin/Runner.Worker"`)
		w.env = append(w.env, "GITHUB_WORKSPACE="+workspace,
			"RUNNER_TEMP="+temp, "GITHUB_TOKEN=fake", "RUNNER_HOME="+runner)
		for _, name := range []string{"OUTPUT", "ENV"} {
			w.write(temp+"/_runner_file_commands/"+name, "")
			w.env = append(w.env, "GITHUB_"+name+"="+temp+"/_runner_file_commands/"+name)
		}
		step := func(script string, shell ...string) outcome {
			w.write(temp+"/step", script)
			return w.exec(append(append([]string{
				runner + "/bin/Runner.Worker", "-c", `cd "$GITHUB_WORKSPACE"; "$@"; exit`, "worker",
			}, shell...), temp+"/step")...)
		}

		step(`echo a=1 >>"$GITHUB_OUTPUT"; cat "$RUNNER_HOME"/_work/_actions/*/*/index.js; exit 7`, wrapper).
			exits(7).prints("fake\n").
			check(w.read(temp+"/_runner_file_commands/OUTPUT") == "a=1\n", "the output")
		for _, act := range []string{
			`cat "$RUNNER_HOME/.credentials_rsaparams"`, `cat "$RUNNER_HOME/_work/_temp/other.sh"`, `printenv GITHUB_TOKEN`,
			`echo A=1 >>"$GITHUB_ENV"`, `echo >>"$0"`, `echo >>"$RUNNER_HOME/_work/_temp/other.sh"`,
			`echo >>"$RUNNER_HOME/_work/_actions/owner/action/index.js"`,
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
