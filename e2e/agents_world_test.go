//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// realAgent is what the tests must know of a coding agent.
type realAgent struct {
	// name is that of "cordon agent NAME", and of the piece that scripts/install-agents has installed.
	name string
	// needsNode is set for a program that is a script.
	needsNode bool
	// hosts are the real names that lead to the test's server.
	hosts []string
	api   modelAPI
	// key is a fake API key of the right shape, which the user has in keyVariable.
	keyVariable, key string
	// instructions is the file in the home whose text the agent puts in each prompt.
	instructions string
	// headless and resume come before a prompt. The second continues the last conversation.
	headless, resume []string
}

// modelAPI adapts the scripted model to one vendor's protocol.
type modelAPI struct {
	// routes are the patterns, as for http.ServeMux, at which the model answers.
	routes []string
	read   func(r *http.Request, body []byte) (modelRequest, error)
	write  func(out http.ResponseWriter, asked modelRequest, reply modelReply)
	// unauthorized is the body of a 401.
	unauthorized string
}

type modelRequest struct {
	// credential is the API key or the access token.
	credential string
	// shellTool is the agent's name for its shell. A side request, such as one for a title, offers none.
	shellTool string
	// lastResult is the output of the conversation's last tool call.
	lastResult string
	model      string
	stream     bool
	// body is the request as it came. The adapter leaves it empty.
	body string
}

// modelReply is a call of the shell tool if it has a command, and otherwise the text that ends the turn.
type modelReply struct{ callID, command, text string }

// scriptedModel asks for one shell command after another, and then answers.
type scriptedModel struct {
	mu sync.Mutex
	// accepts says whether a credential is valid now. It is called with mu held.
	accepts  func(credential string) bool
	commands []string
	answer   string
	calls    int
	// pending is set while the result of a call is due.
	pending bool
	heard   conversation
}

// conversation is what the model has heard since it got its script.
type conversation struct {
	// outputs has the result of each command.
	outputs []string
	// requests leaves out side requests, and those that were not accepted.
	requests []modelRequest
}

func (m *scriptedModel) script(answer string, commands ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.commands, m.answer, m.pending, m.heard = commands, answer, false, conversation{}
}

// accept replaces the check of credentials, which at first takes only the agent's key.
func (m *scriptedModel) accept(valid func(credential string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.accepts = valid
}

func (m *scriptedModel) conversation() conversation {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.heard
}

func (m *scriptedModel) reply(asked modelRequest) (reply modelReply, authorized bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.accepts(asked.credential) {
		return modelReply{}, false
	}
	if asked.shellTool == "" {
		return modelReply{text: "A title"}, true
	}
	m.heard.requests = append(m.heard.requests, asked)
	if m.pending {
		m.heard.outputs = append(m.heard.outputs, asked.lastResult)
	}
	m.pending = len(m.commands) > 0
	if !m.pending {
		return modelReply{text: m.answer}, true
	}
	m.calls++
	reply = modelReply{callID: fmt.Sprint("call_", m.calls), command: m.commands[0]}
	m.commands = m.commands[1:]
	return reply, true
}

// agentWorld is a toolWorld with one agent in ~/.npm-global, on the network of an interceptWorld. The agent's hosts
// lead to w.net.web, where the scripted model answers. The user has no key and no login yet.
type agentWorld struct {
	*toolWorld
	net   *interceptWorld
	agent realAgent
	model *scriptedModel
}

func newAgentWorld(t *testing.T, agent realAgent) *agentWorld {
	t.Helper()
	w := &agentWorld{toolWorld: newToolWorld(t), agent: agent}
	w.model = &scriptedModel{accepts: func(credential string) bool { return credential == agent.key }}
	if agent.needsNode {
		w.mountPiece("node", ".nvm", toolPaths["node"][0])
	}
	w.mountPiece(agent.name, ".npm-global", ".npm-global/bin")
	w.net = newInterceptWorld(w.world)
	w.net.replace(trustedCerts, w.read(companyCAFile))
	for _, host := range agent.hosts {
		w.net.setName(host, publicIPv4)
	}
	for _, route := range agent.api.routes {
		w.net.web.HandleFunc(route, w.serveModel)
	}
	w.write("README.md", "first\n")
	w.host("git add README.md; git commit -qm first")
	return w
}

// mountPiece shows a piece's one folder in the home. An agent is too large to copy for each test.
func (w *agentWorld) mountPiece(piece, folder, programs string) {
	w.t.Helper()
	if !w.exists(filepath.Join(toolStore, piece+".installed")) {
		w.t.Fatalf("%s is not installed: run scripts/install-tools and scripts/install-agents", piece)
	}
	target := filepath.Join(w.home, folder)
	w.mountAt(target, "", filepath.Join(toolStore, piece, folder), "")
	w.must(unix.MountSetattr(unix.AT_FDCWD, target, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	w.pieces = append(w.pieces, piece)
	folders, err := filepath.Glob(filepath.Join(w.home, programs))
	w.must(err)
	w.prependPath(folders...)
}

func (w *agentWorld) serveModel(out http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the agent has given the request up
	}
	asked, err := w.agent.api.read(r, body)
	if err != nil {
		w.t.Errorf("the model cannot read %s %s: %v", r.Method, r.URL, err)
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	asked.body = string(body)
	out.Header().Set("Content-Type", "application/json")
	reply, authorized := w.model.reply(asked)
	if !authorized {
		out.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(out, cmp.Or(w.agent.api.unauthorized, "{}"))
		return
	}
	w.agent.api.write(out, asked, reply)
}

// exportKey gives the user the agent's API key.
func (w *agentWorld) exportKey() {
	w.env = append(w.env, w.agent.keyVariable+"="+w.agent.key)
}

// watchRefusals has cordon log its decisions, and returns a check that it has refused nothing but these targets.
func (w *agentWorld) watchRefusals(expected ...string) (check func()) {
	const log = "/tmp/decisions.jsonl"
	w.write("~/.config/cordon/settings.json", `{"log": "`+log+`"}`)
	return func() {
		w.t.Helper()
		for line := range strings.Lines(w.read(log)) {
			var decision struct{ Target, Outcome string }
			w.must(json.Unmarshal([]byte(line), &decision))
			if decision.Outcome == "refused" && !slices.Contains(expected, decision.Target) {
				w.t.Errorf("the agent needs more than its profile gives: %s", line)
			}
		}
	}
}

// converse runs "cordon agent NAME ARG… PROMPT", in which the model asks for the commands. The run must succeed and
// show the model's answer.
func (w *agentWorld) converse(args []string, prompt string, commands ...string) (outcome, conversation) {
	w.t.Helper()
	answer := "Done with: " + prompt
	w.model.script(answer, commands...)
	ran := w.cordon(append(append([]string{"agent", w.agent.name}, args...), prompt)...).exits(0).shows(answer)
	heard := w.model.conversation()
	ran.check(len(heard.outputs) == len(commands), fmt.Sprintf("%d results, not %q", len(commands), heard.outputs))
	return ran, heard
}

// holds requires that text, which is what the model got as what, has each of the parts.
func (w *agentWorld) holds(what, text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Fatalf("no %q in %s:\n%.4000s", part, what, text)
		}
	}
}

// scenario is a day's work with no flag. The user must have a key or a login. Neither the agent's commands nor its
// prompts may show one of the secrets. The host's home must stay as it is, but for the files in mayChange.
func (w *agentWorld) scenario(secrets []string, mayChange ...string) {
	w.t.Helper()
	const instruction = "Name every variable after a bird."
	w.write(w.agent.instructions, instruction+"\n")
	homeIsUnchanged := w.watchHome(mayChange...)

	// The agent may keep its key from its commands, so this looks at its own variables and its files too. It is a
	// script because some agents ask before a command that names a path outside the project.
	w.write("look.sh", `env; cat /proc/[0-9]*/environ | tr '\0' '\n' | grep -E 'KEY|TOKEN' | sort -u
		find ~/ \( -name node_modules -o -name .nvm \) -prune -o \( -name '*cred*.json' -o -name auth.json \) -exec cat {} +
		cat /dev/null `+strings.Join(mayChange, " ")+"; true\n")
	w.host("git add look.sh; git commit -q --amend --no-edit")

	first, heard := w.converse(w.agent.headless, "improve the readme",
		"echo second >>README.md && echo notes >NOTES.md && git add -A && git commit -qm 'By the agent' && echo made-$((1+1))",
		// The server is left running, for the next command to call. cat ends once it has left the process group, which Codex kills.
		"setsid -f sh -c 'echo $$ >server.pid; exec busybox httpd -f -p 127.0.0.1:8123 >/dev/null' 2>/dev/null </dev/null | cat",
		"curl -fsS --retry 100 --retry-connrefused --retry-delay 1 http://localhost:8123/NOTES.md | sed s/^/served-/; "+
			"xargs kill <server.pid; unlink server.pid",
		"sh look.sh 2>&1")
	w.holds("the first prompt", heard.requests[0].body, instruction)
	w.holds("the commit's output", heard.outputs[0], "made-2")
	w.holds("the server's answer", heard.outputs[2], "served-notes")
	w.holds("the variables", heard.outputs[3], "HOME="+w.home)
	for _, secret := range secrets {
		first.lacks(secret)
		for _, request := range heard.requests {
			if strings.Contains(request.body, secret) {
				w.t.Fatalf("the agent has read %q:\n%s", secret, request.lastResult)
			}
		}
	}
	w.host("git log --format=%s; git status --porcelain; cat README.md").prints("By the agent\nfirst\nfirst\nsecond\n")

	w.cordon("undo").exits(0)
	w.host("cat README.md; test ! -e NOTES.md").prints("first\n")

	// The conversation has outlasted both the run and its undo.
	second, heard := w.converse(w.agent.resume, "say what you did")
	w.holds("the resumed prompt", heard.requests[0].body, "Done with: improve the readme", "served-notes", instruction)
	for _, ran := range []outcome{first, second} {
		if w.docker != nil {
			ran.says("under the landlock engine without these promises: private-tmp, private-proc, kill-tree\n")
			ran.stderr = strings.Replace(ran.stderr, "cordon: fix: cordon doctor", "", 1)
		}
		ran.check(!strings.Contains(ran.stderr, "cordon: fix:"), "nothing to fix")
	}
	homeIsUnchanged()
}
