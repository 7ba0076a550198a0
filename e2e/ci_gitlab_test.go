//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// gitlabJob calls the driver as GitLab Runner's custom executor would, by the recipe's config.toml.
type gitlabJob struct {
	*world
	driver, temp string
	Builds       string `json:"builds_dir"`
	Cache        string `json:"cache_dir"`
}

const gitlabBuildFailure, gitlabSystemFailure = 41, 42

func (w *world) gitlabJob(id, project int) *gitlabJob {
	j := &gitlabJob{
		world: w, driver: w.installRecipe("gitlab/cordon-gitlab"), temp: fmt.Sprint(w.dir, "/custom-executor", id),
	}
	w.write("~/profiles/default.json", w.read(base+"/checkout/recipes/gitlab/default.json"))
	w.write(j.temp+"/response.json",
		fmt.Sprintf(`{"id": %d, "token": "fake", "job_info": {"project_id": %d}}`, id, project))
	w.must(json.Unmarshal([]byte(w.start(j.call("config")).wait().exits(0).stdout), j))
	return j
}

func (j *gitlabJob) call(step string, more ...string) *exec.Cmd {
	config := strings.NewReplacer("/etc/cordon-gitlab", j.path("~/profiles"), "/var/lib/cordon-gitlab", j.path("~/data")).
		Replace(j.read(base + "/checkout/recipes/gitlab/config.toml"))
	var args []string
	j.must(json.Unmarshal([]byte(regexp.MustCompile(step + `_args = (.*)`).FindStringSubmatch(config)[1]), &args))
	return j.command(slices.Concat([]string{
		"JOB_RESPONSE_FILE=" + j.temp + "/response.json", "BUILD_EXIT_CODE_FILE=" + j.temp + "/code",
		fmt.Sprint("BUILD_FAILURE_EXIT_CODE=", gitlabBuildFailure),
		fmt.Sprint("SYSTEM_FAILURE_EXIT_CODE=", gitlabSystemFailure),
		"CUSTOM_ENV_CI_PROJECT_ID=2", // a job can claim anything
		j.driver,
	}, args, more)...)
}

func (j *gitlabJob) begin(stage, script string) *process {
	j.write(j.temp+"/script/script.", "set -eo pipefail\n"+script)
	return j.start(j.call("run", j.temp+"/script/script.", stage))
}

func (j *gitlabJob) stage(stage, script string) outcome {
	j.t.Helper()
	return j.begin(stage, script).wait()
}

func TestGitLabDriverRunsAJob(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/origin")
		w.host("git init -q ~/origin; cd ~/origin; echo source >main.c; git add .; git commit -qm first")
		j := w.gitlabJob(100, 1)
		project := j.Builds + "/group/app"
		j.stage("prepare_script", "echo running").succeeds().prints("running\n")
		j.stage("get_sources", "git clone -q ~/origin "+project).succeeds()
		j.stage("get_sources",
			"cd "+project+"; git config core.autocrlf false; git fetch -q; git checkout -qf origin/main").succeeds()
		for _, name := range []string{"build_script", "step_script"} {
			j.stage(name, "cd "+project+"; tee out <main.c").succeeds().prints("source\n")
		}
		for _, code := range []string{"3", "125", "127"} {
			j.stage("step_script", "exit "+code).exits(gitlabBuildFailure).
				check(w.read(j.temp+"/code") == code, "the script's status in its file")
		}
		j.stage("step_script", "touch ~/origin/new").exits(gitlabBuildFailure).
			says("cordon: fix: --write " + w.path("~/origin"))
		// The runner writes a job's variables into each script.
		j.stage("step_script", "export MODE=fast; sh -c 'echo $MODE'; printenv JOB_RESPONSE_FILE || :").prints("fast\n")
		j.stage("archive_cache", "cp "+project+"/out "+j.Cache).succeeds()

		// Cancelling signals the process group.
		p := j.begin("step_script", `trap "echo cancelled; exit 1" TERM; echo started; sleep 600 & wait`)
		p.await("started")
		w.must(syscall.Kill(-p.Process.Pid, syscall.SIGTERM))
		p.wait().shows("cancelled").check(p.ProcessState.ExitCode() != 0, "no success")

		j.stage("after_script", "mkdir -p closed/in closed/vendor; ln -s ~/origin closed/vendor/link; chmod 0 closed/in closed").succeeds()
		w.start(j.call("cleanup")).wait().exits(0)
		w.host("test -z \"$(ls ~/data/jobs)\"; test -f ~/origin/main.c; ! test -e ~/.local/state/cordon")
		next := w.gitlabJob(101, 1)
		next.stage("restore_cache", "cat "+next.Cache+"/out").succeeds().prints("source\n")
	})
}

func TestGitLabDriverKeepsJobsApart(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/.gitlab-runner/config.toml", "fake\n")
		j, other := w.gitlabJob(100, 1), w.gitlabJob(200, 2)
		other.stage("archive_cache", "echo private | tee file "+other.Cache+"/file").succeeds()
		for _, act := range []string{
			"cat " + other.Builds + "/file", "cat " + other.Cache + "/file", "cat " + j.temp + "/response.json",
			"cat ~/.gitlab-runner/config.toml", "echo >>~/profiles/default.json", "touch ~/profiles/new.json",
		} {
			j.stage("restore_cache", act).exits(gitlabBuildFailure).prints("")
			w.host(act)
		}
		j.stage("step_script", "touch "+j.Cache+"/file").exits(gitlabBuildFailure)

		w.write("~/profiles/project-2.json", `{"extends": "./default.json", "env": {"set": {"POLICY": "two"}}}`)
		other.stage("step_script", "echo $POLICY").succeeds().prints("two\n")
		j.stage("step_script", "echo $POLICY").succeeds().prints("\n")

		w.write("~/profiles/project-2.json", `{"filesytem": {}}`)
		other.stage("step_script", "echo ran").exits(gitlabSystemFailure).says("filesytem").prints("")
		for _, response := range []string{"", "{", `{"id": "../..", "job_info": {"project_id": 1}}`, `{"id": 100}`} {
			w.write(j.temp+"/response.json", response)
			w.start(j.call("cleanup")).wait().exits(gitlabSystemFailure).
				says("cordon: fix: ").check(w.exists(j.Builds), "nothing removed")
		}
	})
}
