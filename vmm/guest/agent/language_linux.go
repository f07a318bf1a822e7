package agent

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/stepwind/stepwind/vmm/guest"
)

var (
	//go:embed driver.py
	pythonDriver []byte
	//go:embed driver.js
	nodeDriver []byte
)

// language says how to run one kind of interpreter.
type language struct {
	name string
	// programs are tried in order. They run driver, saved as driverFile.
	programs   []string
	driver     []byte
	driverFile string
	// interrupt makes it abandon the running code and answer.
	interrupt   syscall.Signal
	endedNotice string
}

var shell = &language{
	name:        guest.Shell,
	programs:    []string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh", "/usr/bin/sh"},
	interrupt:   syscall.SIGVTALRM,
	endedNotice: "the shell ended; a new one takes over its directory and variables, but not its list of jobs",
}

var languages = map[string]*language{
	guest.Shell: shell,
	guest.Python: {
		name: guest.Python, programs: []string{"python3", "python"}, driver: pythonDriver, driverFile: guest.RunDir + "/stepwind.py",
		interrupt: syscall.SIGINT, endedNotice: "Python ended, and its variables are gone; restore an earlier step to get them back",
	},
	guest.Node: {
		name: guest.Node, programs: []string{"node", "nodejs"}, driver: nodeDriver, driverFile: guest.RunDir + "/stepwind.cjs",
		interrupt: syscall.SIGINT, endedNotice: "Node ended, and its variables are gone; restore an earlier step to get them back",
	},
}

// commandLine starts Python and Node through a shell that has the session's
// exports, so that an activated virtual environment is the one they use.
func (l *language) commandLine() ([]string, error) {
	sh, err := findShell()
	if err != nil {
		return nil, err
	}
	if l == shell {
		return shellCommandLine(sh), nil
	}
	script := fmt.Sprintf(`[ ! -f %[1]s ] || command . %[1]s; for p in %s; do command -v $p && exec $p %s; done; exit %d`,
		exportsFile, strings.Join(l.programs, " "), l.driverFile, exitCannotRun)
	return []string{sh, "-c", script}, os.WriteFile(l.driverFile, l.driver, 0o644)
}

// driverRequest is the line of JSON that makes a driver run the code file.
func driverRequest(token string, command guest.Command, moveTo string, env []string) string {
	request := map[string]string{
		"token": token, "name": command.Name, "cd": moveTo, "code": codeFile, "stdout": stdoutPipe, "stderr": stderrPipe, "results": resultsFile,
		"env": strings.Join(env, "\x00"),
	}
	if command.Cell != nil {
		request["dialect"] = command.Cell.Dialect
		request["cell_env"] = strings.Join(command.Cell.Env, "\x00")
	}
	line, _ := json.Marshal(request) // strings always encode
	return string(line) + "\n"
}
