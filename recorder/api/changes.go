package api

// Changes are the limits and grants in which a branch differs from its parent. What is left out is inherited.
type Changes struct {
	CPUs        int   `json:"cpus,omitempty"`
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	DiskBytes   int64 `json:"disk_bytes,omitempty"`
	// AllowHosts adds to the hosts that the branch inherits, and NoNetwork drops those.
	AllowHosts []string `json:"allow_hosts,omitempty"`
	NoNetwork  bool     `json:"no_network,omitempty"`
	// Secrets, Env and SetupFiles add to what the branch inherits, or take the place of one with the same name.
	Secrets    map[string]string `json:"secrets,omitempty"`
	Env        []string          `json:"env,omitempty"`
	SetupFiles map[string]string `json:"setup_files,omitempty"`
}
