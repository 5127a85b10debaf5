<form version="1.1">
  <label>Health</label>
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
      <title>NumPy and models</title>
      <table>
        <search>
          <query>| rulegenhealth | table kind name status detail</query>
          <earliest>-1m</earliest>
          <latest>now</latest>
        </search>
        <option name="drilldown">none</option>
      </table>
    </panel>
  </row>
  <row>
    <panel>
      <title>Last sweep</title>
      <table>
        <search>
          <query>| inputlookup rulegen_state where _key="last_sweep" | eval _time=time
| table _time model status noted pending error</query>
          <earliest>-1m</earliest>
          <latest>now</latest>
        </search>
        <option name="drilldown">none</option>
      </table>
    </panel>
  </row>
  <row>
    <panel>
      <title>Rows explained</title>
      <table>
        <search>
          <query>`rulegen_logs` component=rulegen_explain message=Explained
| stats sum(rows) as rows sum(full) as full sum(shared) as shared sum(reduced) as reduced sum(unscored) as unscored
    max(seconds) as longest_seconds by model</query>
          <earliest>$time.earliest$</earliest>
          <latest>$time.latest$</latest>
        </search>
        <option name="drilldown">none</option>
      </table>
    </panel>
  </row>
  <row>
    <panel>
      <title>Errors</title>
      <table>
        <search>
          <query>`rulegen_logs` log_level IN (ERROR, WARNING)
| stats count max(_time) as _time by component message | sort 0 - _time</query>
          <earliest>$time.earliest$</earliest>
          <latest>$time.latest$</latest>
        </search>
        <option name="drilldown">none</option>
      </table>
    </panel>
  </row>
</form>
