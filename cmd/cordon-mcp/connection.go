package main

import (
	"context"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// connection is one client's session, and what the person has allowed it.
type connection struct {
	// ctx ends with the program.
	ctx     context.Context
	session *nsjail.Session
	options nsjail.Options
	staging nsjail.Staging
	profile *profiles.Profile
	// workspace is where relative paths start. It is empty in a home with none attached, where the session knows.
	workspace string

	grants  grants
	waiting pendingCalls
	turn    turn
	pages   pages
	// writing keeps an edit's read and write together.
	writing sync.Mutex
	notes   notes
	// lacksBash is set once the sandbox is found to have none.
	lacksBash atomic.Bool
}

func connect(ctx context.Context, options nsjail.Options, staging nsjail.Staging) (*connection, error) {
	c := &connection{ctx: ctx, options: options, staging: staging, grants: newGrants()}
	request, err := options.Request()
	if err != nil {
		return nil, err
	}
	if c.profile, err = nsjail.LoadProfile(request); err != nil {
		return nil, err
	}
	if c.profile.Home == "" || request.Attached {
		c.workspace = request.Workspace
	}
	if c.session, err = nsjail.StartSession(options, staging); err != nil {
		return nil, err
	}
	c.session.Warn = c.notes.add
	return c, nil
}

// absolute does not tidy a name: what ".." means after a link is the sandbox's to say.
func (c *connection) absolute(name string) string {
	switch {
	case filepath.IsAbs(name) || c.workspace == "":
		return name
	case name == "":
		return c.workspace
	}
	return c.workspace + "/" + name
}

func (c *connection) server() (*mcp.Server, error) {
	about := &mcp.Implementation{Name: "cordon"}
	if info, ok := debug.ReadBuildInfo(); ok {
		about.Version = info.Main.Version
	}
	s := mcp.NewServer(about, &mcp.ServerOptions{
		Instructions: c.instructions(),
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	const looks, acts = true, false
	addTool(c, s, "run", acts, (*call).run,
		"Run a command line with bash in the sandbox, and wait for it. It has no stdin. Files, /tmp and servers on localhost last between calls; "+
			"the folder and variables do not. What it leaves running with & goes on as a job. "+
			"Of each stream, the first and last 16 KiB come back.")
	addTool(c, s, "start_job", acts, (*call).startJob,
		"Start a command line in the background, such as a server or a long build, and return its job ID.")
	addTool(c, s, "read_job", looks, (*call).readJob,
		"Read a job's output and state. It can wait for the job's end, or for some text.")
	addTool(c, s, "stop_job", acts, (*call).stopJob, "End a job and all of its processes.")
	addTool(c, s, "list_jobs", looks, (*call).listJobs, "List the jobs, running and ended.")
	addTool(c, s, "read_file", looks, (*call).readFile, "Read a text file of up to 8 MiB, at most 64 KiB at a time.")
	addTool(c, s, "write_file", acts, (*call).writeFile,
		"Create or replace a file of up to 8 MiB. Missing folders are made.")
	addTool(c, s, "edit_file", acts, (*call).editFile, "Replace an exact piece of text in a file.")
	addTool(c, s, "list_files", looks, (*call).listFiles,
		"List a folder, or find files by name. Folders end in / and links in @. At most 1,000 names.")
	addTool(c, s, "search_files", looks, (*call).searchFiles,
		"Find the lines that match a regular expression, at most 200. It does not follow links, nor enter .git or node_modules below path.")
	addTool(c, s, "request_access", acts, (*call).requestAccess,
		"Ask the person for access to one path, one host or one kind of HTTP request, after the sandbox has refused it.")
	addTool(c, s, "request_secret", acts, (*call).requestSecret,
		"Ask the person for a secret, such as an API key. You never see its value: commands get it as a variable. "+
			"For an HTTPS API give its host, and the value stays outside the sandbox. Never ask for one in the conversation.")
	addTool(c, s, "show_changes", looks, (*call).showChanges,
		"Show the staged changes as a patch, or the files that each turn has changed.")
	addTool(c, s, "undo_turn", acts, (*call).undoTurn, "Take back the file changes of the latest turn that made any.")
	return s, mcp.AddReceivingCustomMethod(s, endTurnMethod, c.endTurnForClient)
}

func (c *connection) instructions() string {
	text := "These tools work in one sandbox. Relative paths start at "
	if c.workspace == "" {
		text += "its own home folder."
	} else {
		text += c.workspace + "."
	}
	text += " When the sandbox refuses something, the result says what to do; do not try to get around it."
	switch c.staging {
	case nsjail.Stage:
		text += " Your changes are staged: you see them, and the person's files get them after a review."
	case nsjail.Undoable:
		text += " Your changes to files can be undone, a turn at a time."
	}
	return text
}
