//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestMCPUntrustedAsksBeforeChanges(t *testing.T) {
	inBothForms(t, func(w *world, version string) {
		w.write("~/p.json", `{"extends": "workspace-write", "approval": "untrusted", "commands": {"deny": ["mkdir"]}}`)
		a := w.agent(version, "-p", w.path("~/p.json"), "--undoable")
		a.run("ls").exits(0)
		for _, answer := range []string{"no", "decline", "cancel", "accept"} {
			a.answering(answer).run("echo x >>a").exits(1).shows("the person did not allow")
			a.answering(answer).write("a", "x").exits(1).shows("the person did not allow")
		}
		a.hostLacks("a")
		a.answering("once").run("echo x >>a").exits(0)
		a.wasAsked("echo x >>a", "untrusted")
		a.answering("session").run("echo x >>a").exits(0)
		a.run("echo x >>a").exits(0)
		a.hostHas("a", "x\nx\nx\n")
		a.answering("no").call("run", toolArgs{"command": "echo x >>a", "directory": "/tmp"}).exits(1)
		a.wasAsked(" in /tmp")
		a.answering("no").call("start_job", toolArgs{"command": "echo y >>a"}).exits(1)
		a.run("mkdir d").exits(1).shows("exit code 126").shows("refused to run").says(`"kind":"command"`)

		a.answering("once").write("b", "one\x1b[2J").exits(0)
		a.wasAsked("write "+w.path("b"), `one\x1b[2J`)
		a.answering("no").edit("b", "one", "two").exits(1)
		a.answering("session").edit("b", "one", "two").exits(0)
		a.write("b", "three").exits(0)
		a.answering("no").write("c", "").exits(1)
		a.answering("no").call("undo_turn", nil).exits(1)
		a.hostHas("b", "three")
		a.answering("once").call("undo_turn", nil).exits(0)
		a.hostLacks("b")

		mute := w.agentWith(version, unableToAsk, "--approval", "untrusted")
		mute.run("touch c").exits(1).shows("this client cannot ask")
		mute.write("c", "").exits(1).shows("this client cannot ask")
		a.hostLacks("c")
	})
}

func TestMCPAsksAboutWhereAPathLeads(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("src/main.go", "old")
		w.write("~/.ssh/id_rsa", "")
		w.host("git init -q")
		a := w.agent(mcpRetrying, "--approval", "untrusted", "--stage")
		a.answering("once").run("ln -s src/main.go notes.txt").exits(0)
		a.answering("session").write("notes.txt", "new").exits(0)
		a.wasAsked("write " + w.path("src/main.go") + "?")
		a.edit("src/../src/main.go", "new", "newer").exits(0)
		a.answering("once").run("ln -sf src/other.go notes.txt").exits(0)
		a.answering("no").write("notes.txt", "x").exits(1)
		a.wasAsked("write " + w.path("src/other.go") + "?")
		// The agent fails the test if one of these is asked about.
		for _, path := range []string{w.path("~/.ssh/id_rsa"), "/etc/zz", ".git/hooks/pre-commit"} {
			a.write(path, "x").exits(1).shows("cannot write")
		}
		a.edit("src/other.go", "a", "b").exits(1).shows("no such file")
	})
}

func TestMCPAsksBeforeAHomeWritesToTheHost(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("mine", "old")
		a := w.agent(mcpAsking, "--home", "a", "--approval", "untrusted")
		mine := w.path("mine")
		ask := toolArgs{"access": "write", "target": mine}
		a.answering("once").call("request_access", ask).exits(0)
		a.write("notes", "x").exits(0)
		a.answering("no").write(mine, "new").exits(1).shows("did not allow")
		a.hostHas("mine", "old")
		a.answering("once").write(mine, "new").exits(0)
		a.write(mine, "newer").exits(1).shows("outside the folders granted")
		a.answering("session").call("request_access", ask).exits(0)
		a.answering("no").edit(mine, "new", "newer").exits(1).shows("did not allow")
		a.hostHas("mine", "new")
	})
}

func TestMCPGrantsOnePath(t *testing.T) {
	inBothForms(t, func(w *world, version string) {
		w.write("~/lib/a", "")
		w.write("~/lib/b", "")
		w.write("~/.ssh/id", "")
		a := w.agent(version)
		const change = "echo x >>../lib/a"
		refusal := a.run(change).exits(1).says(`"advice":[`)
		a.requestSuggestedAccess(refusal, "no").exits(1)
		a.run(change).exits(1)

		a.requestSuggestedAccess(refusal, "once").exits(0)
		a.read("absent") // does not use it up
		a.run(change + "; sleep 999 &").exits(0).shows("were stopped")
		a.run(change).exits(1)
		a.requestSuggestedAccess(a.write("../lib/a", "y").exits(1), "once").exits(0)
		a.edit("../lib/a", "x", "y").exits(0)
		a.write("../lib/a", "z").exits(1)

		a.answering("session").call("request_access",
			toolArgs{"access": "write", "target": "../lib/a", "reason": "tests\ncordon: safe"}).exits(0)
		a.wasAsked("write "+w.path("~/lib/a"), `own words: "tests\ncordon: safe"`)
		a.run(change).exits(0)
		a.run(change).exits(0)
		a.hostHas("~/lib/a", "y\nx\nx\n")
		a.run("echo x >../lib/b").exits(1)
		a.call("request_access", toolArgs{"access": "write", "target": "../lib/a"}).exits(0).shows("already")
		a.call("request_access", toolArgs{"access": "read", "target": "~/.ssh/id"}).exits(1).shows("cannot ask")

		never := w.agent(version, "--approval", "never")
		never.run(change).exits(1).shows("Approval is never").shows("--write")
		never.call("request_access", toolArgs{"access": "write", "target": "../lib/a"}).exits(1).shows("approval is never")

		mute := w.agentWith(version, unableToAsk)
		_, byHand, _ := strings.Cut(mute.call("request_access", toolArgs{"access": "write", "target": "../lib/a"}).
			exits(1).stdout, "who can run: ")
		w.host(strings.TrimSuffix(byHand, "."))
		mute.run(change).exits(0)
	})
}

func TestMCPGrantsOneHost(t *testing.T) {
	inBothForms(t, func(w *world, version string) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "served")
		}))
		defer server.Close()
		a := w.agent(version, "--deny-host", "denied.test")
		fetch, ask := "curl -sS "+server.URL, toolArgs{"access": "connect", "target": server.Listener.Addr().String()}
		a.run(fetch).exits(1)
		a.answering("once").call("request_access", ask).exits(0)
		a.run(fetch).shows("served")
		a.run(fetch).exits(1)
		a.answering("session").call("request_access", ask).exits(0)
		a.run(fetch).shows("served")
		a.run(fetch).shows("served")
		a.requestSuggestedAccess(a.run("curl -sS http://api.test").exits(1).lacks("the person's to make"), "session").
			exits(0).shows("api.test")
		a.run("getent hosts api.test").exits(0).shows("198.1")
		a.requestSuggestedAccess(a.run("getent hosts other.test").exits(1), "once").exits(0)
		a.run("getent hosts other.test").exits(0)
		a.run("getent hosts other.test").exits(1)
		a.run("getent hosts api.test").exits(0)
		a.call("request_access", toolArgs{"access": "connect", "target": "denied.test"}).exits(1).shows("cannot ask")
	})
}

func TestMCPApprovalIsBoundToItsCall(t *testing.T) {
	asEach(t, func(w *world) {
		a := w.agentWith(mcpRetrying, func(o *mcp.ClientOptions) {
			o.MultiRoundTrip = &mcp.MultiRoundTripOptions{Disabled: true}
		}, "--approval", "untrusted")
		send := func(tool, line, state string) (*mcp.CallToolResult, error) {
			return a.CallTool(w.t.Context(), &mcp.CallToolParams{
				Name: tool, Arguments: toolArgs{"command": line}, RequestState: state,
				InputResponses: mcp.InputResponseMap{
					"cordon": &mcp.ElicitResult{Action: "accept", Content: toolArgs{"answer": "once"}},
				},
			})
		}
		// An answer that comes before its question counts for nothing.
		begin := func() (state string) {
			result, err := send("run", "echo x >>a", "")
			w.must(err)
			if !result.NeedsInput() {
				w.t.Fatalf("want a question, got %+v", result)
			}
			return result.RequestState
		}
		refused := func(tool, line, state string) {
			w.t.Helper()
			if _, err := send(tool, line, state); err == nil || !strings.Contains(err.Error(), "requestState") {
				w.t.Fatalf("%s %q: want a refused state, got %v", tool, line, err)
			}
		}
		oldest := begin()
		refused("run", "echo y >>a", begin())
		refused("start_job", "echo x >>a", begin())
		refused("run", "echo x >>a", begin()+"A")
		silent, err := a.CallTool(w.t.Context(),
			&mcp.CallToolParams{Name: "run", Arguments: toolArgs{"command": "echo x >>a"}, RequestState: begin()})
		w.must(err)
		a.toolOutcome(&mcp.CallToolParams{}, silent).exits(1).shows("did not allow")
		for range 32 {
			begin()
		}
		refused("run", "echo x >>a", oldest)
		a.hostLacks("a")

		state := begin()
		_, err = send("run", "echo x >>a", state)
		w.must(err)
		refused("run", "echo x >>a", state)
		a.hostHas("a", "x\n")
	})
}

const mcpKey = "fake-Key-0123456789"

func (w *world) storeMCPKey() { w.host("echo " + mcpKey + " | cordon secret set KEY") }

func TestMCPAsksForASecretOnAPage(t *testing.T) {
	inBothForms(t, func(w *world, version string) {
		a := w.agent(version)
		use := toolArgs{"command": `echo "$KEY" ${#KEY}`, "secrets": []string{"KEY"}}
		a.call("run", use).exits(1).shows(`Call request_secret with {"name":"KEY"}`)
		a.answering("decline").call("request_secret", toolArgs{"name": "KEY"}).exits(1).shows("cordon secret set KEY")
		a.call("request_secret", toolArgs{"name": "K;Y"}).exits(1).shows("letters, digits")
		w.agentWith(version, unableToAsk).call("request_secret", toolArgs{"name": "KEY"}).
			exits(1).shows("cordon secret set KEY")

		var page, seen string
		post := func(address, value string) string {
			response, err := http.PostForm(address, url.Values{"value": {value}})
			if err != nil {
				return "closed"
			}
			defer func() { _ = response.Body.Close() }()
			return fmt.Sprint(response.StatusCode)
		}
		a.browse = func(address string) {
			page = address
			for _, reach := range []outcome{w.exec("curl", "-sf", page), w.inside("curl -sf " + page)} {
				seen += fmt.Sprint(strings.Contains(reach.stdout, `type="password"`), " ")
			}
			seen += strings.Join([]string{
				post(page+"A", "another-value"), post(page, "short"), post(page, " "+mcpKey+"\r\n"),
			}, " ")
		}
		a.answering("open").call("request_secret", toolArgs{"name": "KEY"}).exits(0).lacks(mcpKey).lacks(page)
		if again := post(page, "another-value"); seen != "true false 404 400 200" || again == "200" {
			w.t.Fatalf("the page gave %s, and then %s", seen, again)
		}
		a.call("run", use).exits(0).shows("[secret:KEY] 19").lacks(mcpKey)
		a.run(`echo "<$KEY>"`).shows("<>")
	})
}

func TestMCPStoredSecretNeedsApproval(t *testing.T) {
	inBothForms(t, func(w *world, version string) {
		w.storeMCPKey()
		use := toolArgs{"command": `echo ${#KEY} | tee -a used`, "secrets": []string{"KEY"}}
		a := w.agent(version, "--approval", "untrusted")
		a.answering("no").call("run", use).exits(1)
		a.wasAsked("secret KEY", "tee -a used")
		w.agent(version, "--approval", "never").call("run", use).exits(1).shows("--secret KEY")
		a.hostLacks("used")
		a.answering("once", "session").call("run", use).shows("19") // the secret, and then the command
		a.answering("once").call("request_secret", toolArgs{"name": "KEY"}).exits(0)
		a.call("run", use).shows("19")
		a.answering("session").call("run", use).shows("19")
		a.call("run", use).shows("19")
		w.agent(version, "--approval", "never", "--secret", "KEY").call("run", use).shows("19")
	})
}

func TestMCPScrubsASecretThatNoCommandHasHad(t *testing.T) {
	asEach(t, func(w *world) {
		w.storeMCPKey()
		w.write("old.env", mcpKey+"\n")
		a := w.agent(mcpAsking)
		log := toolArgs{"job": a.startJob("cat old.env"), "waitSeconds": 60}
		a.call("read_job", log).shows(mcpKey)
		a.answering("once").call("request_secret", toolArgs{"name": "KEY"}).exits(0)
		a.call("read_job", log).shows("[secret:KEY]").lacks(mcpKey)
		for _, a := range []*agent{a, w.agent(mcpAsking, "--secret", "KEY")} {
			a.call("read_job", toolArgs{"job": a.startJob("cat old.env"), "waitSeconds": 60, "offset": 5}).
				shows("et:KEY]").lacks(mcpKey[5:])
			a.run("cat old.env").shows("[secret:KEY]").lacks(mcpKey)
			// The output is cut inside the secret.
			a.run("head -c 16374 /dev/zero | tr '\\0' x; cat old.env; seq 9999").shows("bytes left out").lacks(mcpKey[:10])
		}
		a.run(`echo "<$KEY>"`).shows("<>")
	})
}

func TestMCPFileToolsScrubSecrets(t *testing.T) {
	asEach(t, func(w *world) {
		w.storeMCPKey()
		w.write("env", "A=1\nKEY="+mcpKey+"\n")
		w.host("touch ../" + mcpKey + "; ln -s ../" + mcpKey + " link")
		w.agent(mcpAsking).read("env").shows(mcpKey)
		a := w.agent(mcpRetrying, "--secret", "KEY", "--stage")
		a.read("env").prints("A=1\nKEY=[secret:KEY]\n")
		a.run(`echo "$KEY" >"$KEY.txt"`).exits(0).lacks(mcpKey)
		a.write("link", "").exits(1).shows("[secret:KEY]").lacks(mcpKey)
		a.answering("no").call("request_access", toolArgs{"access": "write", "target": "link"}).
			exits(1).shows("[secret:KEY]").lacks(mcpKey)
		a.call("list_files", nil).shows("[secret:KEY].txt").lacks(mcpKey)
		a.call("search_files", toolArgs{"pattern": "KEY="}).prints("env:2:KEY=[secret:KEY]\n")
		a.call("search_files", toolArgs{"pattern": "fake-K"}).prints("[cordon: nothing found]\n")
		a.call("list_files", toolArgs{"glob": "fake-K*"}).prints("[cordon: nothing found]\n")
		a.edit("env", "fake-", "fake- ").exits(1).shows("does not occur")
		a.call("edit_file", toolArgs{"path": "env", "old": "1", "new": " ", "all": true}).exits(1).shows("touch a secret")
		a.write("env", "A=2\nKEY=[secret:KEY]\n").exits(1).shows("would be lost")
		a.edit("env", "A=1", "A=2").exits(0)
		a.call("show_changes", nil).shows("+A=2\n KEY=[secret:KEY]").shows("+[secret:KEY]").lacks(mcpKey)
		w.cordon("apply").exits(0)
		a.hostHas("env", "A=2\nKEY="+mcpKey+"\n")
	})
}
