package service

import (
	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
)

func init() {
	delegate(api.RunAgentRoute, (*recorder.Recorder).RunAgent)
	delegate(api.RetryAgentRoute, (*recorder.Recorder).RetryAgent)
}
