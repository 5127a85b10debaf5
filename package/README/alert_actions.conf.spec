[rulegen_explain_notable]

param._cam = <json>
* How Enterprise Security lists the action.

param.model = <string>
* The name of the pack whose model explains.
* Default: the only one besides the demo.

param.index = <string>
* Where the flows are. Several have commas between them.
* Default: the index that the pack was deployed with.

param.schema = <string>
* The flows' field names: a built-in schema such as cim, or site for the profile that was deployed with the pack.
* Default: the schema that the pack was deployed with.

param.wait = <integer>
* Seconds, up to 270, to wait for a search's notables and their flows to be indexed.
* Default: 120
