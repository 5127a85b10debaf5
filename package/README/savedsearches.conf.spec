[<stanza name>]

action.rulegen_explain_notable = <boolean>
* Whether the search's notables get a note. Its settings are described in alert_actions.conf.spec.

action.rulegen_explain_notable.param.model = <string>
action.rulegen_explain_notable.param.index = <string>
action.rulegen_explain_notable.param.schema = <string>
action.rulegen_explain_notable.param.wait = <integer>
