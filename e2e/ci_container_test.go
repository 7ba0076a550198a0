//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
)

// TestRecipeCommandsConfineABuild runs the command lines of the recipes that no
// test can run whole. Those for containers run under Docker's default filter.
func TestRecipeCommandsConfineABuild(t *testing.T) {
	asEach(t, func(w *world) {
		recipe := func(name, pattern string) (lines []string) {
			text := strings.ReplaceAll(w.read(base+"/checkout/recipes/"+name), "/etc/cordon", w.dir+"/etc")
			for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
				lines = append(lines, match[1])
			}
			return lines
		}
		gitlab := recipe("gitlab/gitlab-ci.yml", `- (cordon .*)`)
		var job []string
		w.must(json.Unmarshal([]byte(recipe("kubernetes/job.yaml", `command: (\["cordon".*)`)[0]), &job))

		// A ConfigMap's files are links.
		w.write(w.dir+"/etc/..data/container.json", w.read(base+"/checkout/recipes/container.json"))
		w.linkTo("..data/container.json", w.dir+"/etc/container.json")
		w.write(w.dir+"/etc/job.json", w.read(base+"/checkout/recipes/gitlab/job.json"))
		inContainer := func(line string) outcome { return w.exec(append(w.inDocker(), "sh", "-c", line+"; exit")...) }

		w.write("~/.docker/config.json", "fake\n")
		w.write("~/tools/make", `#!/bin/sh
			exec 2>/dev/null
			echo built >out && mktemp >/dev/null && echo $JOBS_OWN
			printenv CI_JOB_TOKEN
			cat ~/.docker/config.json
			touch ~/outside && echo wrote
			echo >.envrc && echo planted
			grep -qs CI_JOB_TOKE[N] /proc/$(cat shell)/environ && echo peeked
			exit 3`)
		w.must(os.Chmod(w.path("~/tools/make"), 0o755))
		w.env = append(w.env, "CI_JOB_TOKEN=token", "JOBS_OWN=works", "PATH="+w.path("~/tools")+":"+bin+":/usr/bin:/bin")
		const note = "echo $$ >shell; "

		w.exec("sh", "-c", note+gitlab[0]+"; exit").exits(3).prints("works\n")
		inContainer(note + gitlab[0]).exits(125).prints("")
		for _, line := range []string{gitlab[1], strings.Join(job, " ")} {
			inContainer(note + line).exits(3).prints("works\n")
		}
		inContainer(note + "make test").exits(3).prints("works\ntoken\nfake\nwrote\nplanted\npeeked\n")
	})
}

// The runner is played by cp, which keeps links as GitLab's archiver does.
func TestGitLabJobsCacheIsWarmInTheNext(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	recipes := base + "/checkout/recipes/"
	text := strings.NewReplacer("/etc/cordon/job.json", recipes+"gitlab/job.json", "/etc/cordon/", recipes).
		Replace(w.read(recipes + "gitlab/gitlab-ci.yml"))
	cached := regexp.MustCompile(`paths: \[(.*)\]`).FindStringSubmatch(text)[1]
	w.write("~/private/npm/file", "classified\n")
	w.write("~/build.tmp/env", "")
	w.env = append(w.env, "GITLAB_ENV="+w.path("~/build.tmp/env"), "NPM_TOKEN=fake-value",
		"CI_REPOSITORY_URL=https://gitlab-ci-token:fake-value@gitlab.test/app.git")
	for i, match := range regexp.MustCompile(`- (cordon .*) -- make test`).FindAllStringSubmatch(text, -1) {
		line := match[1]
		if i > 0 {
			line = strings.Join(w.inDocker(), " ") + " " + line
		}
		w.host("rm -rf ~/saved; mkdir ~/saved")
		job := func(script string) outcome {
			w.t.Helper()
			w.host("rm -rf ~/job ~/.local; cp -a ~/saved ~/job")
			defer w.host("rm -rf ~/saved/" + cached + "; cp -a ~/job/" + cached + " ~/saved")
			return w.exec("sh", "-c", "cd ~/job; "+line+` -- sh -c "$0"`, script)
		}
		job(`mkdir -p "$npm_config_cache/tool"; echo warm >"$npm_config_cache/tool/entry"`).succeeds()
		job(`cat "$npm_config_cache/tool/entry"; env | grep fake-value; :`).succeeds().prints("warm\n")
		job(`test -n "$NPM_TOKEN"`).exits(1).says("fix: --env NPM_TOKEN")
		job(`echo A=1 >>$GITLAB_ENV`).fails().says("cordon-refuses-GITLAB_ENV--use-a-dotenv-report").lacks("--write")
		w.host("! test -e ~/.npm; ! test -s $GITLAB_ENV")

		w.host("cd ~/saved; rm -r " + cached + "; ln -s ~/private " + cached)
		job(`cat "$npm_config_cache/file"; touch "$npm_config_cache/new"; :`).lacks("classified")
		w.host("! test -e ~/private/npm/new; cat ~/job/" + cached + "/npm/file").prints("classified\n")
	}
}
