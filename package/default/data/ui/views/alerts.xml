<form version="1.1">
  <label>Explained alerts</label>
  <description>Select an alert for its evidence.</description>
  <fieldset submitButton="false">
    <input type="time" token="time">
      <label>Time</label>
      <default>
        <earliest>-24h</earliest>
        <latest>now</latest>
      </default>
    </input>
  </fieldset>
  <row>
    <panel>
      <table>
        <search>
          <query>`rulegen_alerts` rulegen_summary=* | eval alert=sha256(_raw)
| table _time search_name rulegen_label rulegen_count rulegen_score rulegen_technique rulegen_summary alert</query>
          <earliest>$time.earliest$</earliest>
          <latest>$time.latest$</latest>
        </search>
        <fields>_time, search_name, rulegen_label, rulegen_count, rulegen_score, rulegen_technique, rulegen_summary</fields>
        <option name="drilldown">row</option>
        <drilldown>
          <!-- A hash, so that no event text enters a search. -->
          <set token="alert">$row.alert$</set>
        </drilldown>
      </table>
    </panel>
  </row>
  <row depends="$alert$">
    <panel>
      <title>Evidence</title>
      <table>
        <search>
          <query>`rulegen_alerts` rulegen_summary=* | eval alert=sha256(_raw) | search alert=$alert|s$ | head 1
| table rulegen_entity rulegen_summary rulegen_conditions rulegen_features rulegen_groups rulegen_advice
    rulegen_fidelity rulegen_quality rulegen_cautions rulegen_missing rulegen_error
| transpose column_name=field | rename "row 1" as value</query>
          <earliest>$time.earliest$</earliest>
          <latest>$time.latest$</latest>
        </search>
        <option name="drilldown">none</option>
      </table>
    </panel>
  </row>
</form>
