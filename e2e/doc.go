// Package e2e tests the real cordon binary, built static as it ships, most often both as an ordinary user and as root.
// The tests need the build tag e2e, and root to make their accounts and mounts; scripts/test runs them.
//
// The suite works in a temporary folder under /srv, in mount and network namespaces of its own. It has no route out,
// does not see root's real home, and has the machine's cgroups read-only. Every home, secret and server is a fake.
// The folder is an ext4 image on a loop device, whose syncs wait for no disk. Where that cannot be mounted, the suite
// says so and is slower.
//
// # Power cuts
//
// powercut_*_test.go trace the real binary, and log each write and sync. For a cut after every write, they rebuild
// the files with unsynced writes missing. CORDON_SEEDS=N makes them, and the random tests of staged changes, try more.
//
// # The broker
//
// TestRandomFileCallsAgreeWithTheKernel has filecalls make seeded sequences of every call that the broker serves,
// once under it and once under --writes watched. It compares each result, and the files at the end, and shows the
// first call that differs. It runs in a workspace, in /tmp, in a session, in an image, as a 32-bit program and under
// the landlock engine. To fuzz how the broker reads arguments:
//
//	go test ./internal/workspace/broker -run '^$' -fuzz FuzzDecode -fuzztime 1m
//
// # The landlock engine
//
// TestRerunInPlace runs some tests of writes, git, undo and quarantine again under Docker's filter, and so with the
// landlock engine. The build tag slow adds a hundred more. CORDON_IN_PLACE=1 does that to any test; one that names
// another profile, or a fixed path in /tmp, will fail.
//
// The filter is the default profile of Docker's Go module, which has no pidfd_getfd. Test…InARealContainer also make
// a runc container on an overlay, as root and as an ordinary user. They list Docker's default capabilities and masked
// paths themselves.
//
// # Real tools in the home
//
// The TestToolHome… tests put real package managers where people install them, such as ~/.nvm, ~/miniforge3 or a link
// in ~/.local/bin, and run them as an ordinary user with no flag. scripts/install-tools gets them from Debian, npm and
// conda-forge into /var/cache/cordon-dev/tools (2.4 GB). A test links them into a fake /home/tester.
//
// scripts/test has npm, pnpm, Yarn 1, Bun, pip, uv, cargo and ccache. The build tag slow adds Go, golangci-lint, conda,
// poetry, pnpm 10, Yarn 4 by Corepack, Deno, mise's shims, Bundler, Composer, Maven, Gradle and .NET with NuGet.
// Those in toolsInDocker also run under Docker's filter.
//
// Each package manager installs from a registry that the test serves on its loopback, and then builds and tests a
// project. The registry counts the downloads, while ccache and golangci-lint count their own hits:
//
//   - If the host has used the tool, a run with no network needs none. That is not tried with vendor/bundle, for which
//     Bundler asks the index.
//   - If the project then gains a dependency, a run downloads only that, and the next run nothing. The user's
//     settings.json allows the registry's port.
//   - If the host has never used the tool, a run downloads all, and the next run nothing. The registry is allowed in
//     the same way, or by @registries and the mirror in the tool's settings.
//
// The host's home must be the same afterwards, and the fake token in the tool's settings must not reach the registry.
// To add a tool, give it a piece in scripts/install-tools and in toolPaths, and fill in a packageTool.
//
// The TestToolTrust… tests run such tools against an intercepted host; slow adds uv, conda, Bun, Deno, Ruby and PHP.
//
// TestToolHomeShowsNoPlantedSecret plants 100 secrets around all those tools: in their settings and logs, and at seeded
// random paths outside the project. It searches from / under each built-in profile that has a wall but sealed, with
// Landlock's file rules and without. As controls, the search must find all of them outside a sandbox, and those in
// ordinary folders under "unlisted": "read". CORDON_SEEDS=N tries N plantings.
//
// # Real agents
//
// The TestToolAgent… tests run Claude Code, Codex, Gemini CLI and opencode under cordon agent, as an ordinary user.
// scripts/install-agents gets them from npm, at the versions that their profiles name, and a test mounts one at
// ~/.npm-global in the fake home. Agents call their makers unasked, so start them only in a network namespace.
//
// The test serves the agent's real host names itself. A scripted model asks for one shell command after another and
// records the results; a modelAPI adapts it to each vendor's protocol. A fake token server makes each refresh token
// good once.
//
// In scenario, the agent edits, commits, starts and calls a server, and looks for its key. Then the run is undone, and
// a second one resumes the conversation. The user's instructions must be in the prompt, the real key only at the
// server, and the host's home unchanged. watchRefusals fails a test if cordon refuses what the agent needs.
//
// scripts/test runs the scenario for each agent. The variants, such as other logins and --worktree, are in
// agents_*_slow_test.go. To try a new version of an agent, change it in the script and in the profile, and run:
//
//	go test -tags e2e,slow ./e2e -run TestToolAgent
//
// # Golden files
//
// testdata/golden/4d69ba8.txt lists a home in which that release stored one of each thing in the state folder, with
// its settings and workspaces. Its secrets and their key are fakes. TestGoldenStateOpensWhole unpacks it at /srv/golden
// and uses each thing with today's programs. Do not edit the listing to make that test pass: write a migration.
//
//   - Contents, modes, modification times, links, whiteouts and user.* attributes come back as they were. Inode numbers,
//     change times and birth times cannot.
//   - The test changes one thing: the date in each turn's name, so that the history is not pruned.
//   - The entry in seccomp-v1/ is used only on the kernel release that made it, and the one in submodules/ is out of
//     date. There the test shows that they do no harm.
//   - A folder that is new since the release goes in storedSinceRelease, or TestGoldenStateHasEveryDocumentedFolder fails.
//
// make.sh, beside the listing, made the home as an ordinary user. To make it again, build that commit's ./cmd/... into
// a folder outside root's home, and run:
//
//	CORDON_GOLDEN_PROGRAMS=/opt/released go test -tags e2e ./e2e -run TestGoldenStateOpensWhole
package e2e
