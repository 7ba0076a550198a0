package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// throughMCP times tool calls, from the request's first byte to the reply's last. It
// writes the protocol itself, as the SDK would slow this program's starts in other parts.
func throughMCP(s *scene) (err error) {
	same, err := s.equivalent()
	if err != nil {
		return err
	}
	server := s.command(s.workspace, "cordon", "mcp")
	server.Stderr = os.Stderr
	requests, inErr := server.StdinPipe()
	out, outErr := server.StdoutPipe()
	if err := errors.Join(inErr, outErr, server.Start()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, requests.Close(), server.Wait()) }()
	replies, id := bufio.NewReader(out), 0
	call := func(tool, arguments, want string) func() error {
		return func() error {
			const meta = `{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},` +
				`"io.modelcontextprotocol/clientCapabilities":{"elicitation":{"form":{}}}}`
			id++
			_, err := fmt.Fprintf(requests, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":%s}}`+"\n", id, tool, arguments, meta)
			reply, readErr := replies.ReadString('\n')
			if !strings.Contains(reply, want) {
				return errors.Join(err, readErr, fmt.Errorf("%s gave %q", tool, reply))
			}
			return nil
		}
	}
	contenders := []func() error{
		func() error { return s.command(s.workspace, slices.Concat(same, nothing)...).Run() },
		func() error { return s.command(s.workspace, slices.Concat(s.bubblewrap(), nothing)...).Run() },
		call("run", `{"command":"true"}`, `"exitCode":0`),
		call("read_file", `{"path":"1"}`, "the file is empty"),
	}
	const warmUp, rounds = 20, 200
	times := make([][]float64, len(contenders))
	for round := range warmUp + rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			time.Sleep(10 * time.Millisecond) // as in race
			start := time.Now()
			if err := contenders[i](); err != nil {
				return err
			}
			times[i] = append(times[i], time.Since(start).Seconds()*1000)
		}
	}
	t := func(i int) float64 { return median(times[i][warmUp:]) }
	row("true through MCP / bubblewrap with equivalent mounts", t(2), t(0), "ms", "goal: at most 0.5")
	row("true through MCP / bubblewrap with only root, workspace and masks", t(2), t(1), "ms", "")
	row("read_file through MCP / bubblewrap with equivalent mounts", t(3), t(0), "ms", "")

	if err := call("write_file", `{"path":"large","content":"`+strings.Repeat("x", 60e6)+`"}`, "larger than")(); err != nil {
		return err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Process.Pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	peak, _, _ = strings.Cut(peak, "\n")
	fact("the MCP server's peak memory, after a message of 60 MB", strings.TrimSpace(peak), "goal: under 100 MB")
	return err
}
